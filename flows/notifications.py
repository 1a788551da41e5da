"""Reports a night to people through Prefect notification blocks, and to automations as Prefect events."""

import asyncio
import os

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import AppriseNotificationBlock
from prefect.events import emit_event
from pydantic import SecretStr

from ownbench.schemas.errors import UsageError
from ownbench.schemas.nights import Night
from ownbench.schemas.settings.operations import NightlySettings
from ownbench.tasks.nightly import summary
from ownbench.tasks.nightly.result import with_failed_channels
from ownbench.warehouse.workspace import Workspace

RETRY_PAUSE_SECONDS = (0, 2, 8)
SEND_SECONDS = 30

type Channels = dict[str, NotificationBlock]
"""The notification blocks, by the name that the settings give each."""


async def open_channels(settings: NightlySettings) -> Channels:
    """Loads the notification channels at the start of a night, so that a wrong name fails before money is spent."""
    channels = {name: await _load_block(name) for name in settings.notify}
    return channels | {variable: _block_from(variable) for variable in settings.notify_variables}


async def _load_block(name: str) -> NotificationBlock:
    try:
        block = await Block.aload(name)
    except (ValueError, LookupError) as error:
        raise UsageError(
            f"`notify` names the block {name}, which this Prefect server does not have.",
            "create the block under Blocks in Prefect's UI, and set PREFECT_API_URL to that server; with no server of "
            "your own, use `notify_variables`",
        ) from error
    if not isinstance(block, NotificationBlock):
        raise UsageError(f"the block {name} sends no notifications.", "name one such as slack-webhook/NAME in `notify`")
    return block


def _block_from(variable: str) -> NotificationBlock:
    from apprise import Apprise

    url = os.environ.get(variable, "").strip()
    if not (url and Apprise().add(url)):
        raise UsageError(
            f"{variable}, which `notify_variables` names, is unset or does not hold a notification URL.",
            "set it to a Slack webhook URL, or to an Apprise URL such as jsons://HOST/PATH or mailtos://...",
        )
    return AppriseNotificationBlock(url=SecretStr(url))


async def notify(workspace: Workspace, night: Night, channels: Channels) -> Night:
    """Emits a night's events and sends its notification. Returns the night, with an alarm if a channel failed."""
    _emit_events(workspace, night)
    if (message := summary.notification(night)) is None:
        return night
    sent = await asyncio.gather(*(_send(block, *message) for block in channels.values()))
    return with_failed_channels(night, [name for name, was_sent in zip(channels, sent, strict=True) if not was_sent])


async def _send(block: NotificationBlock, subject: str, body: str) -> bool:
    for pause in RETRY_PAUSE_SECONDS:
        await asyncio.sleep(pause)
        try:
            with block.raise_on_failure():
                await asyncio.wait_for(block.notify(body, subject), SEND_SECONDS)
        except Exception:  # the error's text would quote the URL, which is a secret
            continue
        return True
    return False


def _emit_events(workspace: Workspace, night: Night) -> None:
    resource = {"prefect.resource.id": f"ownbench.workspace.{workspace.id}", "prefect.resource.name": "ownbench"}

    def emit(event: str, config: str | None, **payload: object) -> None:
        labels = {"ownbench.config": config} if config else {}
        emit_event(f"ownbench.{event}", resource | labels, payload={"run_id": night.run_id, **payload})

    for alarm in night.alarms:
        emit(f"alarm.{alarm.kind}", alarm.name, detail=alarm.detail)
    for name in summary.untested_configs(night):
        emit("no_baseline", name)
    emit("night.finished", None, headline=summary.headline(night), alarms=len(night.alarms))

"""One sitting of the author: a repair if the recipe failed, then the writing, and the record of both."""

from dataclasses import dataclass

from ownbench.schemas.errors import ModelUnavailableError, PromptRefusedError
from ownbench.schemas.records import Authoring, Review
from ownbench.tasks.author.draft_builder import DraftBuilder
from ownbench.tasks.author.proposal import ProposalResult
from ownbench.tasks.author.repair_recipe import RecipeRepairer
from ownbench.tasks.author.rewrite import TaskRewriter
from ownbench.tasks.llm.model import Model


@dataclass(frozen=True)
class SessionResult:
    best: ProposalResult
    """The start itself, unless the author made a valid task that is no worse."""
    record: Authoring
    """Without a digest, which is known once the task is archived."""
    interruption: ModelUnavailableError | None


async def run_session(
    model: Model,
    draft_builder: DraftBuilder,
    start: ProposalResult,
    earlier: Authoring | None,
    objection: Review | None,
) -> SessionResult:
    repairing, writing, interruption, refusal = RecipeRepairer(draft_builder, start), None, None, []
    try:
        if start.blames_the_recipe:
            await repairing.run(model)
        ready = repairing.attempt
        if ready.draft and ready.has_a_sandbox and (ready.is_valid or draft_builder.isolates):
            writing = TaskRewriter(draft_builder, ready, ready.draft.folder, objection)
            await writing.run(model)
    except ModelUnavailableError as error:
        interruption = error
    except PromptRefusedError as error:
        refusal = [f"It could not go on: {error}."]
    last = writing.best if writing else repairing.attempt
    best = last if last.is_valid else start
    needs_docker = not draft_builder.isolates and bool(not best.is_valid or best.failed_probes)
    record = Authoring(
        task_id=draft_builder.task_id,
        task_digest=None,
        settings_digest=draft_builder.mined.settings_digest,
        model=model.settings.model,
        notes=(
            *(earlier.notes if earlier and earlier.changed_the_task else ()),
            *([f"It was sent back. {objection.objection}"] if objection else ()),
            *repairing.notes,
            *(writing.notes if writing else ()),
            *refusal,
            *(["It can write and run tests only in the docker sandbox."] if needs_docker else ()),
        ),
        statement=best.proposal.statement,
        wrote_tests=best.proposal.wrote_tests,
        repair={path: dict(settings) for path, settings in (best.proposal.repair or repairing.proposal).items()},
        is_repaired=bool(best.proposal.repair),
        was_sent_back=bool(objection or (earlier and earlier.was_sent_back)),
        unfinished="interrupted" if interruption else "needs docker" if needs_docker else None,
    )
    return SessionResult(best, record, interruption)

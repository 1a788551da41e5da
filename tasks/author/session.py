"""One sitting of the author: a repair if the recipe failed, then the writing, and the record of both."""

from dataclasses import dataclass

from ownbench.schemas.errors import ModelUnavailableError, PromptRefusedError
from ownbench.schemas.records import Authoring, Review
from ownbench.tasks.author.proposal import Attempt
from ownbench.tasks.author.repair_recipe import Repairing
from ownbench.tasks.author.draft_builder import Workshop
from ownbench.tasks.author.rewrite import Writing
from ownbench.tasks.llm.model import Model


@dataclass(frozen=True)
class Sitting:
    best: Attempt
    """The start itself, unless the author made a valid task that is no worse."""
    record: Authoring
    """Without a digest, which is known once the task is archived."""
    interruption: ModelUnavailableError | None


async def sit(
    model: Model, workshop: Workshop, start: Attempt, earlier: Authoring | None, objection: Review | None
) -> Sitting:
    repairing, writing, interruption, refusal = Repairing(workshop, start), None, None, []
    try:
        if start.blames_the_recipe:
            await repairing.run(model)
        ready = repairing.attempt
        if ready.draft and ready.has_a_sandbox and (ready.is_valid or workshop.isolates):
            writing = Writing(workshop, ready, ready.draft.folder, objection)
            await writing.run(model)
    except ModelUnavailableError as error:
        interruption = error
    except PromptRefusedError as error:
        refusal = [f"It could not go on: {error}."]
    last = writing.best if writing else repairing.attempt
    best = last if last.is_valid else start
    needs_docker = not workshop.isolates and bool(not best.is_valid or best.failed_probes)
    record = Authoring(
        task_id=workshop.task_id,
        task_digest=None,
        settings_digest=workshop.mined.settings_digest,
        model=model.settings.model,
        notes=(
            *(earlier.notes if earlier and earlier.changed_the_task else ()),
            *([f"It was sent back. {objection.objection}"] if objection else ()),
            *repairing.notes,
            *(writing.notes if writing else ()),
            *refusal,
            *(["It can write and run tests only in the docker sandbox."] if needs_docker else ()),
        ),
        statement=best.design.statement,
        wrote_tests=best.design.wrote_tests,
        repair={path: dict(settings) for path, settings in (best.design.repair or repairing.proposal).items()},
        is_repaired=bool(best.design.repair),
        was_sent_back=bool(objection or (earlier and earlier.was_sent_back)),
        unfinished="interrupted" if interruption else "needs docker" if needs_docker else None,
    )
    return Sitting(best, record, interruption)

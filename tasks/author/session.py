"""Runs one session of the author on one task."""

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
    """Holds what one session of the author produced."""

    best: ProposalResult
    """The author's result if that is valid and no worse, or else the result that the session started from."""
    record: Authoring
    """The record to store. Its task digest is filled in once the task is archived."""
    interruption: ModelUnavailableError | None


async def run_session(
    model: Model, builder: DraftBuilder, start: ProposalResult, earlier: Authoring | None, objection: Review | None
) -> SessionResult:
    """Has the author repair the recipe if that failed and then rewrite the task, and builds a record of both."""
    repairer, rewriter, interruption, refusal = RecipeRepairer(builder, start), None, None, []
    try:
        if start.blames_the_recipe:
            await repairer.run(model)
        ready = repairer.result
        if ready.draft and ready.has_working_environment and (ready.is_valid or builder.is_isolated):
            rewriter = TaskRewriter(builder, ready, ready.draft.folder, objection)
            await rewriter.run(model)
    except ModelUnavailableError as error:
        interruption = error
    except PromptRefusedError as error:
        refusal = [f"The author could not continue: {error}."]
    last = rewriter.best if rewriter else repairer.result
    best = last if last.is_valid else start
    needs_docker = not builder.is_isolated and bool(not best.is_valid or best.failed_probes)
    record = Authoring(
        task_id=builder.task_id,
        task_digest=None,
        settings_digest=builder.mined.settings_digest,
        model=model.settings.model,
        notes=(
            *(earlier.notes if earlier and earlier.changed_the_task else ()),
            *([f"The reviewer sent the task back. {objection.objection}"] if objection else ()),
            *repairer.notes,
            *(rewriter.notes if rewriter else ()),
            *refusal,
            *(["The author can write and run tests only in the docker sandbox."] if needs_docker else ()),
        ),
        statement=best.proposal.statement,
        wrote_tests=best.proposal.wrote_tests,
        repair={path: dict(settings) for path, settings in (best.proposal.repair or repairer.proposal).items()},
        is_repaired=bool(best.proposal.repair),
        was_sent_back=bool(objection or (earlier and earlier.was_sent_back)),
        unfinished="interrupted" if interruption else "needs docker" if needs_docker else None,
    )
    return SessionResult(best, record, interruption)

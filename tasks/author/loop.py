"""Takes a candidate on from its gates: to the author, to the reviewer, and back once. The records say what is left."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ownbench.schemas.changes import Rejection
from ownbench.schemas.errors import ModelUnavailableError
from ownbench.schemas.records import Authoring, Opinion, Review, Role, TaskVersion, Validation
from ownbench.tasks.author.draft_builder import DraftBuilder
from ownbench.tasks.author.proposal import Proposal, ProposalResult
from ownbench.tasks.author.reviewer import review
from ownbench.tasks.author.session import run_session
from ownbench.tasks.curation.task_state import TaskState
from ownbench.tasks.llm.model import Model
from ownbench.tasks.task_folder import Draft, TaskFolder
from ownbench.tasks.validate.validate import ValidationResult
from ownbench.warehouse import store


@dataclass
class AuthorReviewLoop:
    models: Mapping[Role, Model]
    draft_builder: DraftBuilder
    task_state: TaskState
    outcome: Validation | Rejection
    """How the candidate stands; the ledger's version is the one that a validation is of."""
    retry_failures: bool
    remarks: list[str] = field(default_factory=list)

    async def run(self) -> None:
        author, reviewer = self.models.get(Role.AUTHOR), self.models.get(Role.REVIEWER)
        left = "unauthored"
        try:
            if author and self._awaits_author():
                await self._author(author, None)
            left = "unreviewed"
            await self._review(reviewer)
            if author and (objection := self._objection()):
                left = "unrevised"
                await self._author(author, objection)
                left = "unreviewed"
                await self._review(reviewer)
        except ModelUnavailableError as error:
            self.remarks.append(f"left {left} for a later build, since {error}")

    @property
    def _version(self) -> TaskVersion | None:
        return self.task_state.version if isinstance(self.outcome, Validation) else None

    @property
    def _is_valid(self) -> bool:
        return isinstance(self.outcome, Validation) and self.outcome.failed_gate is None

    @property
    def _authoring(self) -> Authoring | None:
        if self._version:
            return self.task_state.authoring
        fruitless = self.task_state.failed_authoring
        return (
            fruitless if fruitless and fruitless.settings_digest == self.draft_builder.mined.settings_digest else None
        )

    def _awaits_author(self) -> bool:
        # What fails here and is valid in the other sandbox needs no mending.
        if self._version and (self.task_state.is_human_owned or self.task_state.is_valid != self._is_valid):
            return False
        if not (self.draft_builder.isolates or self._version or self.draft_builder.mined.hidden_tests):
            self.remarks.append("the author writes tests only in the docker sandbox")
            return False
        earlier = self._authoring
        return (
            earlier is None
            or earlier.unfinished == "interrupted"
            or (earlier.unfinished == "needs docker" and self.draft_builder.isolates)
            or (self.retry_failures and not self._is_valid)
        )

    def _objection(self) -> Review | None:
        found, earlier = self.task_state.review, self._authoring
        may_go_back = self._is_valid and not self.task_state.is_human_owned and not (earlier and earlier.was_sent_back)
        return found if may_go_back and found and found.opinion is Opinion.UNFAIR else None

    async def _author(self, model: Model, objection: Review | None) -> None:
        model.budget.require_unspent()
        start = await self._standing_attempt()
        sitting = await run_session(model, self.draft_builder, start, self._authoring, objection)
        # A person may have decided on the task while the author worked.
        self.task_state = self.task_state.reopened()
        if self._version and self.task_state.is_human_owned:
            return
        if sitting.best is not start and (draft := sitting.best.draft):
            findings = sitting.best.findings
            self.outcome = self.task_state.record_authored(
                draft, sitting.record, self.draft_builder.sandbox, findings.gates, findings.left_out
            )
            self.remarks.append("revised by the author" if objection else "authored")
        elif not sitting.interruption:
            digest = self._version.task_digest if self._version else None
            store.write(self.task_state.workspace, sitting.record.model_copy(update={"task_digest": digest}))
            self.remarks.append("the author did not better it")
        self.task_state = self.task_state.reopened()
        if sitting.interruption:
            raise sitting.interruption

    async def _standing_attempt(self) -> ProposalResult:
        mined, version, earlier = self.draft_builder.mined, self._version, self._authoring
        if not (version and isinstance(self.outcome, Validation)):
            return await self.draft_builder.build_and_validate(Proposal(mined.reference, mined.hidden_tests))
        folder = TaskFolder(self.task_state.workspace.task_folder(version.ref))
        draft = Draft(folder, version.language, version.difficulty, version.warnings, version.probes)
        proposal = Proposal(
            reference=folder.reference.read_bytes(),
            hidden_tests=folder.hidden_tests.read_bytes(),
            statement=earlier.statement if earlier else None,
            ignored_tests=folder.plan().ignored_tests,
            repair=earlier.repair if earlier and earlier.is_repaired else {},
            wrote_tests=bool(earlier and earlier.wrote_tests),
        )
        return ProposalResult(
            proposal, draft, ValidationResult(self.outcome.gates, self.outcome.left_out, version.probes)
        )

    async def _review(self, model: Model | None) -> None:
        task_state, version = self.task_state, self._version
        if not (model and version and self._is_valid) or task_state.is_rejected:
            return
        if task_state.review and not (self.retry_failures and task_state.review.opinion is Opinion.UNREVIEWED):
            return
        found = await review(
            model, version, TaskFolder(task_state.workspace.task_folder(version.ref)), self.draft_builder.base
        )
        store.write(task_state.workspace, found)
        self.task_state = task_state.reopened()
        said = "gave no verdict" if found.opinion is Opinion.UNREVIEWED else f"finds it {found.opinion}"
        self.remarks.append(f"the reviewer, a model, {said}")

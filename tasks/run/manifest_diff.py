"""Lists how a run's conditions differ from those of earlier runs."""

from collections.abc import Iterator, Mapping, Sequence

from ownbench.schemas.records import Config, Manifest, Route
from ownbench.warehouse.analysis.format import agreeing, counted


def changes_since(earlier: Sequence[Manifest], run: Manifest) -> tuple[str, ...]:
    """Compares a run with the last one, and each config with the last run that had a config of that name."""
    if not earlier:
        return ()
    last = earlier[-1]
    changes = [*_differences("", _facts(last), _facts(run))]
    if routed := next((manifest for manifest in reversed(earlier) if manifest.route and run.route), None):
        changes += _differences("", _route_facts(routed), _route_facts(run))
    for config in run.configs:
        namesakes = ((m, c) for m in reversed(earlier) for c in m.configs if c.name == config.name)
        if before := next(namesakes, None):
            changes += _differences(f"{config.name}'s ", _config_facts(*before), _config_facts(run, config))
    if different := {task.task_id for task in set(last.tasks) ^ set(run.tasks)}:
        tasks = f"{counted(len(different), 'task')} {agreeing(len(different), 'is', 'are')}"
        changes.append(f"{tasks} new, changed or gone, such as {min(different)}")
    rebuilt = {task for task, image in run.images.items() if last.images.get(task, image) != image} - different
    if rebuilt:
        images = f"{counted(len(rebuilt), 'image')} {agreeing(len(rebuilt), 'was', 'were')}"
        changes.append(f"{images} built again, such as the image of {min(rebuilt)}")
    return tuple(changes)


def _facts(run: Manifest) -> dict[str, object]:
    versions = {"ownbench's version": run.ownbench_version, "Harbor's version": run.harbor_version}
    scale = {
        "k": run.k,
        "--workers": run.workers,
        "the place where trials run": "a Dask cluster" if run.on_cluster else "one machine",
        "[concurrency]": ", ".join(f"{provider} = {limit}" for provider, limit in sorted(run.concurrency.items())),
    }
    return versions | scale | run.limits.model_dump()


def _route_facts(run: Manifest) -> dict[str, object]:
    route = run.route or Route()
    address = {"the egress address": route.egress_address} if route.egress_address else {}
    return {"the proxy": ", ".join(route.proxies), **address}


def _config_facts(run: Manifest, config: Config) -> dict[str, object]:
    facts = {name.replace("_", " "): value for name, value in config.model_dump().items()}
    seen = {
        "answering model": run.answering_models.get(config.name),
        "endpoint": run.route and run.route.endpoints.get(config.name),
    }
    return facts | {name: value for name, value in seen.items() if value}


def _differences(owner: str, before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[str]:
    for name, value in after.items():
        if name in before and before[name] != value:
            old, new = ("none" if side in (None, "") else side for side in (before[name], value))
            yield f"{owner}{name} went from {old} to {new}"

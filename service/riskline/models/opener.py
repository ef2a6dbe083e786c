"""Opens bundles the way this service is set up to run them."""

from dataclasses import dataclass, fields, replace

from riskline.bundle.folder import Bundle
from riskline.domain.decisions import Thresholds
from riskline.domain.errors import InvalidInputError, RisklineError, quoted
from riskline.engines.base import Device, Runtime
from riskline.models.graph_model import GraphModel
from riskline.models.model import Model
from riskline.models.table_model import TableModel

_NAMES = [field.name for field in fields(Thresholds)]


def open_model(
    bundle: Bundle,
    runtime: Runtime = Runtime.ONNX,
    device: Device = Device.AUTO,
    *,
    threads: int | None = None,
    thresholds: Thresholds | None = None,
    online_thresholds: Thresholds | None = None,
) -> Model:
    if bundle.manifest.graph is None:
        return TableModel(bundle, runtime, device, threads=threads, thresholds=thresholds)
    return GraphModel(
        bundle,
        runtime,
        device,
        threads=threads,
        thresholds=thresholds,
        online_thresholds=online_thresholds,
    )


@dataclass(frozen=True)
class Opener:
    runtime: Runtime
    device: Device
    threads: int
    # Each is VERSION:NAME=VALUE,...
    overrides: tuple[str, ...] = ()

    @property
    def overridden_versions(self) -> list[str]:
        return [override.partition(":")[0] for override in self.overrides]

    def open(self, bundle: Bundle, *, background: bool = False) -> Model:
        """Returns a warmed-up model with the thresholds in force for its version."""
        return self.open_with(bundle, *self.thresholds(bundle), background=background)

    def open_with(
        self, bundle: Bundle, whole: Thresholds, online: Thresholds | None, *, background: bool
    ) -> Model:
        # Torch has one thread count for the whole process, which the live model needs.
        threads = 1 if background and self.runtime is Runtime.ONNX else self.threads
        try:
            model = open_model(
                bundle,
                self.runtime,
                self.device,
                threads=threads,
                thresholds=whole,
                online_thresholds=online,
            )
            model.warm_up()
        except RisklineError:
            raise
        except Exception as error:
            # Its hashes match, so each runtime has its own way to say that it cannot run.
            cause = str(error).partition("\n")[0][:200]
            raise InvalidInputError(f"bundle {bundle.version} does not run: {cause}") from error
        return model

    def thresholds(self, bundle: Bundle) -> tuple[Thresholds, Thresholds | None]:
        """The bundle's own and its online ones, after the overrides for its version."""
        found = {"": bundle.manifest.thresholds}
        if bundle.manifest.graph:
            found["online_"] = bundle.manifest.graph.online_thresholds
        known = [prefix + name for prefix in found for name in _NAMES]
        for override in self.overrides:
            version, _, assignments = override.partition(":")
            if version != bundle.version:
                continue
            values = dict(assignment.partition("=")[::2] for assignment in assignments.split(","))
            try:
                if not values.keys() <= set(known):
                    raise ValueError(f"write NAME=VALUE with names from {', '.join(known)}")
                for prefix, before in found.items():
                    changes = {n: float(values[prefix + n]) for n in _NAMES if prefix + n in values}
                    found[prefix] = replace(before, **changes)
            except ValueError as error:
                raise InvalidInputError(f"--thresholds {quoted(override)}: {error}") from error
        return found[""], found.get("online_")

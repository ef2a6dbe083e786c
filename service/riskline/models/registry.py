"""The models that this process serves, kept in step with what the store says is live."""

import logging
import threading
from collections.abc import Sequence

from riskline.bundle import folder, shipped
from riskline.bundle.folder import Bundle
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from riskline.domain.features import FeatureSet
from riskline.models.model import Model
from riskline.models.opener import Opener
from riskline.models.shadow import Shadow
from riskline.models.slot import Slot
from riskline.store import bundles, deployments
from riskline.store.backends.database import Database
from riskline.store.deployments import Deployment
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)


class Registry:
    def __init__(
        self, given: Sequence[Bundle], opener: Opener, database: Database, metrics: Metrics
    ) -> None:
        self.opener, self._database, self._metrics = opener, database, metrics
        self._lock = threading.Lock()
        self._unusable: set[str] = set()
        self.slots: dict[str, Slot] = {}
        deployed = self._deployments()
        self._given = {bundle.manifest.name for bundle in given}
        configured = [*given] or [folder.load(shipped.BUNDLE)]
        self._for_rows = [bundle.manifest.name for bundle in configured]
        deposits = folder.load(shipped.DEPOSITS)
        self._deposits = deposits.manifest.name
        if self._deposits not in self._given:
            configured.append(deposits)
        self._configured = {bundle.manifest.name: bundle.version for bundle in configured}
        for bundle in configured:
            name = bundle.manifest.name
            if name in self.slots:
                raise InvalidInputError(
                    f"two bundles are named {name}; train one with another --name"
                )
            model = opener.open(bundle)
            bundles.keep(database, bundle)
            self.slots[name] = Slot(self._promoted(model, deployed.get(name)), metrics)
        for version in bundles.damaged(database):
            _log.error("The stored version %s is damaged; register a good copy again", version)
        self._check_overrides()
        self.follow_store()

    def slot(self, name: str) -> Slot:
        """With no name, the one that scores rows of features."""
        return self._named(name) if name else self._only(self._for_rows)

    def slot_for_transfers(self, name: str) -> Slot:
        """With no name, `deposits`, unless the operator chose another that the ledger feeds."""
        if name:
            return self._named(name)
        chosen = [
            own
            for own in self.slots.values()
            if own.name in self._given or own.live.bundle.version != self._configured[own.name]
        ]
        of_totals = [own.name for own in chosen if own.feature_set is FeatureSet.TOTALS]
        of_habits = [own.name for own in chosen if own.feature_set and own.name in self._given]
        return self._only(of_totals or of_habits or [self._deposits])

    def _named(self, name: str) -> Slot:
        if name not in self.slots:
            served = ", ".join(self.slots)
            raise NotFoundError(f"model {quoted(name)} is not served here; name one of {served}")
        return self.slots[name]

    def _only(self, names: Sequence[str]) -> Slot:
        if len(names) > 1:
            raise InvalidInputError(f"model is empty; name one of {', '.join(names)}")
        return self.slots[names[0]]

    def prepare(self, version: str, *, background: bool = False) -> Model:
        """Verifies and warms a stored version, and checks that it can stand in for the live one."""
        bundle = bundles.load(self._database, version)
        slot = self.slot(bundle.manifest.name)
        if (
            bundle.manifest.inputs.id != slot.schema.id
            or bool(bundle.manifest.graph) != slot.is_graph
        ):
            raise ConflictError(
                f"version {version} takes other inputs than the live {slot.name}, whose callers "
                "would break; use riskline retrain, or serve it under another name"
            )
        return self.opener.open(bundle, background=background)

    def follow_store(self, prepared: Model | None = None) -> None:
        """Swaps in what was promoted or set to shadow, here or on another replica."""
        with self._lock:
            deployed = self._deployments()
            for slot in self.slots.values():
                self._save_tally(slot.shadow)
                self._follow(slot, deployed.get(slot.name, Deployment()), prepared)

    def _follow(self, slot: Slot, wanted: Deployment, prepared: Model | None) -> None:
        if wanted.promoted and (version := wanted.promoted[-1]) != slot.live.bundle.version:
            ready = prepared and prepared.bundle.version == version
            if model := prepared if ready else self._try(version):
                slot.swap(model)
                _log.info("Model %s now serves version %s", slot.name, version)

        live, shadow = slot.live.bundle.version, slot.shadow
        if wanted.shadow in (None, live):
            slot.shadow = None
        elif not shadow or (shadow.model.bundle.version, shadow.live_version) != (
            wanted.shadow,
            live,
        ):
            model = self._try(str(wanted.shadow), background=True)
            slot.shadow = Shadow(model, live, self._metrics) if model else None

    def _try(self, version: str, *, background: bool = False) -> Model | None:
        if version not in self._unusable:
            try:
                return self.prepare(version, background=background)
            except (InvalidInputError, NotFoundError, ConflictError) as error:
                self._unusable.add(version)
                _log.error("Version %s cannot run here, so the live one stays: %s", version, error)
        return None

    def _promoted(self, configured: Model, deployed: Deployment | None) -> Model:
        given = configured.bundle.version
        if not deployed or not deployed.promoted or deployed.promoted[-1] == given:
            return configured
        version = deployed.promoted[-1]
        try:
            model = self.opener.open(bundles.load(self._database, version))
        except InvalidInputError:
            # Serving is what lets an admin roll back. `follow_store` logs the cause.
            return configured
        _log.warning(
            "Model %s serves the promoted version %s, which takes precedence over --model (%s)",
            configured.name,
            version,
            given,
        )
        return model

    def _check_overrides(self) -> None:
        """A threshold means nothing to another version, so a stale one must not pass unnoticed."""
        live = [slot.live.bundle.version for slot in self.slots.values()]
        for version in self.opener.overridden_versions:
            try:
                self.opener.thresholds(bundles.load(self._database, version))
            except NotFoundError:
                raise InvalidInputError(
                    f"--thresholds must start with a registered version and a colon, not "
                    f"{quoted(version)}; the live ones are {', '.join(live)}"
                ) from None
            if version not in live:
                _log.warning("--thresholds names version %s, which is not live", version)

    def _save_tally(self, shadow: Shadow | None) -> None:
        if shadow and any(tally := shadow.take_tally()):
            versions = shadow.live_version, shadow.model.bundle.version
            deployments.add_tally(self._database, *versions, tally)

    def _deployments(self) -> dict[str, Deployment]:
        with self._database.read() as connection:
            return deployments.by_model(connection)

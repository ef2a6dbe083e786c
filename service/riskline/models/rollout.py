"""Registering, shadowing, promoting and rolling back. The store decides; replicas follow it."""

from collections.abc import Callable, Mapping

from riskline.bundle import folder
from riskline.domain import ids, limits
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError
from riskline.models.model import Model
from riskline.models.registry import Registry
from riskline.models.slot import Slot
from riskline.store import bundles, deployments
from riskline.store.backends.database import Connection, Database
from riskline.store.deployments import Deployment
from riskline.store.log import events


class Rollout:
    def __init__(self, registry: Registry, database: Database) -> None:
        self._registry, self._database = registry, database

    def register(self, files: Mapping[str, bytes], actor: str) -> folder.Bundle:
        try:
            bundle = folder.from_files(files)
        except InvalidInputError as error:
            raise InvalidInputError(f"the bundle is refused: {error}") from error
        self._registry.opener.open(bundle, background=True)
        bundles.keep(self._database, bundle, actor)
        return bundle

    def shadow(self, name: str, version: str, actor: str) -> None:
        """An empty version stops it."""
        model = self._prepare(version, background=True) if version else None
        slot = self._registry.slot(name or (model.name if model else ""))
        if model:
            _check_shadow(model, slot.live)

        def change(deployed: Deployment) -> tuple[Deployment, str]:
            return deployed._replace(shadow=version or None), version or "none"

        self._deploy(slot, change, Event(EventKind.MODEL_SHADOWED, 0, actor))

    def promote(self, version: str, actor: str, request_id: str) -> Slot:
        model = self._prepare(version)
        slot = self._registry.slot(model.name)

        def change(deployed: Deployment) -> tuple[Deployment, str]:
            history = deployed.promoted or (slot.live.bundle.version,)
            promoted = history if history[-1] == version else (*history, version)
            shadow = None if deployed.shadow == version else deployed.shadow
            return Deployment(promoted, shadow), f"{history[-1]} to {version}"

        request = events.Request(request_id, ["promote", version, actor])
        self._deploy(slot, change, Event(EventKind.MODEL_PROMOTED, 0, actor), request, model)
        return slot

    def roll_back(self, name: str, actor: str, request_id: str) -> Slot:
        slot = self._registry.slot(name)
        with self._database.read() as connection:
            seen = deployments.by_model(connection).get(slot.name, Deployment()).promoted
        model = self._prepare(seen[-2]) if len(seen) > 1 else None

        def change(deployed: Deployment) -> tuple[Deployment, str]:
            if len(deployed.promoted) < 2:
                raise ConflictError(f"model {slot.name} has no promotion to roll back")
            if deployed.promoted != seen:
                raise ConflictError(f"model {slot.name} was changed meanwhile; look, and try again")
            return deployed._replace(promoted=seen[:-1]), f"{seen[-1]} to {seen[-2]}"

        request = events.Request(request_id, ["roll back", slot.name, actor])
        self._deploy(slot, change, Event(EventKind.MODEL_ROLLED_BACK, 0, actor), request, model)
        return slot

    def _prepare(self, version: str, *, background: bool = False) -> Model:
        limits.check_text("version", version, required=True)
        return self._registry.prepare(version, background=background)

    def _deploy(
        self,
        slot: Slot,
        change: Callable[[Deployment], tuple[Deployment, str]],
        event: Event,
        request: events.Request | None = None,
        prepared: Model | None = None,
    ) -> None:
        def write(connection: Connection) -> None:
            if request and events.made_by(connection, request):
                return
            before = deployments.by_model(connection).get(slot.name, Deployment())
            after, note = change(before)
            if after != before:
                deployments.save(connection, slot.name, after)
                made = event._replace(create_time=ids.now(), note=note, model=slot.name)
                events.append(connection, made, request)

        if request:
            limits.check_text("request_id", request.id)
        self._database.write(write, alone=True)
        self._registry.follow_store(prepared)


def _check_shadow(model: Model, live: Model) -> None:
    version = model.bundle.version
    if model.name != live.name:
        raise InvalidInputError(f"version {version} is of model {model.name}, not {live.name}")
    if version == live.bundle.version:
        raise ConflictError(f"version {version} is live, so it cannot be the shadow")
    if (model.hops or 0) > (live.hops or 0):
        raise ConflictError(
            f"version {version} looks {model.hops} hops back, and a shadow gets the live model's "
            f"cones of {live.hops}; it can still be promoted"
        )

"""ModelService."""

import asyncio
from collections import Counter
from collections.abc import Iterator

from riskline.api import replies
from riskline.api.calls import Gate, Servicer, unary
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.bundle import folder
from riskline.domain import limits
from riskline.domain.decisions import Route, Thresholds
from riskline.domain.errors import InvalidInputError
from riskline.domain.roles import READERS, Caller, Role
from riskline.models import calibration
from riskline.models.model import Model
from riskline.models.rollout import Rollout
from riskline.store import bundles, deployments
from riskline.v1 import decision_pb2
from riskline.v1 import models_pb2 as pb


class ModelServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts) -> None:
        super().__init__(gate)
        self._registry, self._database = parts.registry, parts.database
        self._rollout = Rollout(parts.registry, parts.database)

    @unary(Role.SCORER, *READERS)
    async def GetModel(self, request: pb.GetModelRequest, _: Caller) -> pb.GetModelResponse:
        find = self._registry.slot_for_transfers if request.for_transfers else self._registry.slot
        return pb.GetModelResponse(model=replies.model(find(request.name).live))

    @unary(Role.AUDITOR)
    async def ListModelVersions(
        self, request: pb.ListModelVersionsRequest, _: Caller
    ) -> pb.ListModelVersionsResponse:
        page, token = await read_page(
            request, request.name, lambda last, _: self._versions(request.name, last)
        )
        return pb.ListModelVersionsResponse(versions=page, next_page_token=token)

    @unary(Role.ADMIN)
    async def RegisterModel(
        self, request: pb.RegisterModelRequest, caller: Caller
    ) -> pb.RegisterModelResponse:
        bundle = await self._database.changing(
            self._rollout.register, dict(request.files), caller.name
        )
        return pb.RegisterModelResponse(name=bundle.manifest.name, version=bundle.version)

    @unary(Role.AUDITOR)
    async def ExportModel(
        self, request: pb.ExportModelRequest, _: Caller
    ) -> pb.ExportModelResponse:
        version = limits.check_text("version", request.version, required=True)
        bundle = await asyncio.to_thread(bundles.load, self._database, version)
        return pb.ExportModelResponse(files=bundle.files)

    @unary(Role.ADMIN)
    async def ShadowModel(
        self, request: pb.ShadowModelRequest, caller: Caller
    ) -> pb.ShadowModelResponse:
        await self._database.changing(
            self._rollout.shadow, request.name, request.version, caller.name
        )
        return pb.ShadowModelResponse()

    @unary(Role.ADMIN)
    async def PromoteModel(
        self, request: pb.PromoteModelRequest, caller: Caller
    ) -> pb.PromoteModelResponse:
        slot = await self._database.changing(
            self._rollout.promote, request.version, caller.name, request.request_id
        )
        return pb.PromoteModelResponse(model=replies.model(slot.live))

    @unary(Role.ADMIN)
    async def RollBackModel(
        self, request: pb.RollBackModelRequest, caller: Caller
    ) -> pb.RollBackModelResponse:
        slot = await self._database.changing(
            self._rollout.roll_back, request.name, caller.name, request.request_id
        )
        return pb.RollBackModelResponse(model=replies.model(slot.live))

    @unary(Role.ADMIN)
    async def CalibrateModel(
        self, request: pb.CalibrateModelRequest, caller: Caller
    ) -> pb.CalibrateModelResponse:
        chain = limits.check_text("chain", request.chain).strip().lower()
        slot = self._registry.slot_for_transfers(request.name)
        live = await asyncio.to_thread(self._copy_of_live, slot.name)
        made = await asyncio.to_thread(
            calibration.calibrate, self._database, live, request.hold_share, chain
        )
        await self._database.changing(bundles.keep, self._database, made.bundle, caller.name)
        return pb.CalibrateModelResponse(
            name=live.name,
            version=made.bundle.version,
            before=_operating_point(made.thresholds_before, made.routes_before),
            after=_operating_point(made.thresholds_after, made.routes_after),
            was_advisory=made.was_advisory,
            thin_history=made.thin,
            out_of_range=made.out_of_range,
        )

    @unary(Role.ADMIN)
    async def MatchThresholds(
        self, request: pb.MatchThresholdsRequest, _: Caller
    ) -> pb.MatchThresholdsResponse:
        bundle, notes = await asyncio.to_thread(self._matched, dict(request.files))
        return pb.MatchThresholdsResponse(files=bundle.files, notes=notes)

    def _matched(self, files: dict[str, bytes]) -> tuple[folder.Bundle, list[str]]:
        try:
            bundle = folder.from_files(files)
        except InvalidInputError as error:
            raise InvalidInputError(f"the bundle is refused: {error}") from error
        live = self._copy_of_live(bundle.manifest.name)
        candidate = self._registry.opener.open(bundle, background=True)
        return calibration.match_live(self._database, live, candidate)

    def _copy_of_live(self, name: str) -> Model:
        """With an engine of its own, so that callers do not wait for it."""
        return self._registry.opener.open(self._registry.slot(name).live.bundle, background=True)

    def _versions(self, name: str, before: str) -> Iterator[tuple[pb.ModelVersion, str]]:
        tallies = deployments.tallies(self._database)
        for stored in bundles.versions(self._database):
            if name not in ("", stored.model) or (before and stored.create_time >= int(before)):
                continue
            slot = self._registry.slots.get(stored.model)
            live, shadow = (slot.live.bundle.version, slot.shadow) if slot else ("", None)
            tally = tallies.get((live, stored.version))
            message = pb.ModelVersion(
                name=stored.model,
                version=stored.version,
                create_time=replies.timestamp(stored.create_time),
                live=stored.version == live,
                shadow=bool(shadow and shadow.model.bundle.version == stored.version),
                shadow_report=pb.ShadowReport(**tally._asdict()) if tally else None,
            )
            yield message, str(stored.create_time)


def _operating_point(thresholds: Thresholds, routes: Counter[Route]) -> pb.OperatingPoint:
    return pb.OperatingPoint(
        thresholds=decision_pb2.Thresholds(**vars(thresholds)),
        clear=routes[Route.CLEAR],
        review=routes[Route.REVIEW],
        flag=routes[Route.FLAG],
    )

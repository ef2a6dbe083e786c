"""ModelService."""

import asyncio
from collections.abc import Iterator

from riskline.api import replies
from riskline.api.calls import Gate, Servicer, unary
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.domain import limits
from riskline.domain.roles import READERS, Caller, Role
from riskline.models.rollout import Rollout
from riskline.store import bundles, deployments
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

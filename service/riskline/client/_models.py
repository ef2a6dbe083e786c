"""Calls of ModelService."""

from collections.abc import Iterator
from pathlib import Path

from riskline.bundle import folder
from riskline.client._connection import Connection, File
from riskline.v1 import models_pb2 as pb


class ModelCalls(Connection):
    def get_model(self, name: str = "", *, for_transfers: bool = False) -> pb.Model:
        request = pb.GetModelRequest(name=name, for_transfers=for_transfers)
        return self._call(self._models.GetModel, request).model

    def list_model_versions(self, name: str = "") -> Iterator[pb.ModelVersion]:
        request = pb.ListModelVersionsRequest(name=name)
        for page in self._pages(self._models.ListModelVersions, request):
            yield from page.versions

    def register_model(self, bundle: File) -> str:
        """Uploads a bundle's folder, and returns its version."""
        request = pb.RegisterModelRequest(files=folder.load(Path(bundle)).files)
        return self._call(self._models.RegisterModel, request).version

    def export_model(self, version: str, destination: File) -> None:
        """Writes a stored bundle to a folder."""
        files = self._call(self._models.ExportModel, pb.ExportModelRequest(version=version)).files
        folder.save(folder.from_files(dict(files)), Path(destination))

    def shadow_model(self, version: str = "", *, name: str = "") -> None:
        """Without a version, stops the shadow of the model `name`."""
        self._call(self._models.ShadowModel, pb.ShadowModelRequest(name=name, version=version))

    def promote_model(self, version: str) -> pb.Model:
        return self._call(self._models.PromoteModel, pb.PromoteModelRequest(version=version)).model

    def roll_back_model(self, name: str = "") -> pb.Model:
        return self._call(self._models.RollBackModel, pb.RollBackModelRequest(name=name)).model

    def calibrate_model(
        self, hold_share: float, *, chain: str = "", name: str = ""
    ) -> pb.CalibrateModelResponse:
        """Registers a version that would have held this share of the stored deposits."""
        request = pb.CalibrateModelRequest(name=name, hold_share=hold_share, chain=chain)
        return self._call(self._models.CalibrateModel, request)

    def match_thresholds(self, bundle: folder.Bundle) -> tuple[folder.Bundle, list[str]]:
        """The bundle with thresholds that hold as much as the live version, and an account."""
        request = pb.MatchThresholdsRequest(files=bundle.files)
        reply = self._call(self._models.MatchThresholds, request)
        return folder.from_files(dict(reply.files)), list(reply.notes)

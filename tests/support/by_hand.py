"""The service's parts in this process, with the background's steps taken by hand."""

import functools
import json

from riskline.api.transfer_requests import read_transfers, read_transfers_call
from riskline.domain.cases import CaseFilter, ReviewSettings
from riskline.domain.coverage import NO_REACH
from riskline.engines.base import Device, Runtime
from riskline.ledger.ledger import Ledger
from riskline.models.opener import open_model
from riskline.models.slot import Slot
from riskline.review import waiting
from riskline.review.desk import ReviewDesk
from riskline.review.rechecks import Rechecks
from riskline.scoring.deposits import NotYet
from riskline.scoring.log import Log
from riskline.scoring.pipeline import Pipeline
from riskline.store import bundles
from riskline.store.log import decisions, events
from riskline.telemetry.metrics import Metrics
from riskline.v1.ledger_pb2 import ScoreTransfersRequest
from riskline.webhooks import messages
from tests.support.transfers import DEPOSITS, catch_up


@functools.cache
def _slot():
    return Slot(open_model(DEPOSITS, Runtime.ONNX, Device.CPU), Metrics())


class Service:
    def __init__(self, database, *, four_eyes=True, reach=NO_REACH, audit_share=0.0):
        self.settings = ReviewSettings(four_eyes=four_eyes, audit_share=audit_share)
        bundles.keep(database, DEPOSITS)
        self.database, self.slot, self.ledger = (
            database,
            _slot(),
            Ledger(database, Metrics(), reach),
        )
        self.log, self.desk = Log(database, self.settings), ReviewDesk(database, self.settings)

    def record(self, *sent):
        self.ledger.record(read_transfers(sent))

    def pipeline(self):
        return Pipeline(self.slot, self.ledger, self.log, Metrics())

    def screen(self, sent, *, may_wait=False):
        call = read_transfers_call(ScoreTransfersRequest(transfers=[sent]), self.slot)
        call.may_wait = may_wait
        [answer] = self.pipeline().screen([call])
        return answer if isinstance(answer, NotYet) else answer.decision(0)

    def decide_again(self):
        waiting.Waiting(self.ledger, self.settings, self.pipeline().screen_alone).step()

    def recheck(self):
        catch_up(self.database)
        while Rechecks(self.ledger, self.settings, Metrics()).step():
            pass

    def queue(self):
        return [case.id for case in self.desk.queue(CaseFilter(), None, 10)]

    def stored(self, decision):
        return decisions.get(self.database, decision.id)[0]

    def history(self, case_id):
        with self.database.read() as connection:
            return events.of_case(connection, case_id, None)

    def webhooks(self):
        told = (e for e in events.after(self.database, 0, 99) if e.kind in messages.TYPES)
        bodies = [json.loads(messages.body(self.database, event)) for event in told]
        return [(body["type"], body["data"].get("outcome")) for body in bodies]

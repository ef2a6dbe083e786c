"""Moments as they would be had strangers just sent a little of the asset being paid."""

from dataclasses import replace

import numpy as np

from riskline.domain import assets
from riskline.training.dataset import Dataset, Moment
from riskline.training.moments import habit_columns

RECEIPTS = 10
_MINUTE = 60 * 10**6


def dusted(rows: Dataset, size: float) -> Dataset:
    """After generated receipts of `size` whole coins or tokens, each from a new sender."""
    assert rows.moments is not None
    moments = [_dusted(moment, size) for moment in rows.moments]
    features = habit_columns([habits.values(payment) for habits, payment in moments], rows.schema)
    return replace(rows, features=features, moments=np.fromiter(moments, object))


def _dusted(moment: Moment, size: float) -> Moment:
    payment = moment.payment
    habits, asset = moment.habits.copy_for(payment), assets.shipped(payment.chain, payment.asset)
    assert asset is not None
    receipt = payment._replace(
        time=payment.time - _MINUTE,
        recipient=payment.sender,
        amount=max(round(size * 10**asset.decimals), 1),
    )
    for number in range(RECEIPTS):
        habits.add(receipt._replace(sender=f"stranger-{number}"))
    return Moment(habits, payment)

from datetime import date
from decimal import Decimal

import pytest

from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark
from riskline.files.prices import read_prices

PRICES = {date(2024, 3, 1): Decimal("3400.10"), date(2024, 3, 13): Decimal("0.1")}


@pytest.mark.parametrize(
    "text",
    [
        "snapped_at,price\n2024-03-01 00:00:00 UTC,3400.1\n2024-03-13 00:05:00 UTC,0.1",
        "Date(UTC),UnixTimeStamp,Value\n3/1/2024,1709251200,3400.10\n3/13/2024,1710288000,0.10",
        'Date,Open,Close\n03/01/2024,1,"$3,400.10"\n03/13/2024,1,0.1\n03/13/2024,1,0.10',
        "date;price\n01.03.2024;3.400,1\n13.03.2024;0,1",
    ],
)
def test_every_layout_gives_exact_prices(save, text):
    assert read_prices(save(text)) == PRICES


def test_stored_dates_and_floats_are_read_whatever_the_decimal_mark(save):
    rows = [{"day": day, "price": float(price)} for day, price in PRICES.items()]
    assert read_prices(save(rows, "parquet"), DecimalMark.COMMA) == PRICES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"date,price\n2024-03-01,{bad}", f'line 2: price is "{bad}"')
            for bad in (0, -1, "", "nan")
        ),
        (
            "date,price\n2024-03-01,1\n2024-03-01 12:00,2",
            "line 3: 2024-03-01 has two prices, 1 and 2",
        ),
        ("date,price\n01/03/2024,1", "line 2: .* the day or the month"),
        ('date,price\n2024-03-01,"1,234"', "line 2: .* --decimal"),
        ("date,price\n", "no prices"),
        ("", "is empty"),
        ("date,volume\n2024-03-01,1", "no column for the price"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(save, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read_prices(save(text))


def test_the_real_export_gives_a_price_for_each_row(real_data):
    assert len(read_prices(real_data / "prices/eth-usd-max.csv")) == 3_423

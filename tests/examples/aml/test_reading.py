from decimal import Decimal

import pytest

from segue import InvalidInput
from segue.examples.aml._transactions import CASH, Reading, read_transactions
from segue.examples.aml._values import day_label

CLEAN = """date,from,to,amount
2025-03-04,Ana,Zoë,1234.50
2025-03-25,Zoë,Bo,80.25
"""
EXPECTED = [("T1", "2025-03-04", "Ana", "Zoë", Decimal("1234.5")), ("T2", "2025-03-25", "Zoë", "Bo", Decimal("80.25"))]


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path = tmp_path / "export.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_transactions(path, Reading(**flags))

    return read


def essence(book):
    return [(t.id, day_label(t.day), t.source, t.target, t.amount) for t in book.transactions]


def dated(first, second):
    return CLEAN.replace("2025-03-04", f'"{first}"').replace("2025-03-25", f'"{second}"')


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("date,from,to,amount", "Booking Date,SENDER,Beneficiary_Name,Amount (EUR)"),
        'Export, all accounts\nPrinted "today\n\n' + CLEAN.replace("\n", "\n,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("1234.50", '"$1,234.50"'),
        CLEAN.replace(",", ";").replace("1234.50", "1.234,50 €").replace("80.25", "80,25 €"),
        CLEAN.replace("1234.50", "1'234.50"),
        dated("04/03/2025", "25/03/2025"),
        dated("3/4/25 1:05 PM", "3/25/25 11:00 AM"),
        dated("04.03.25", "25.03.25"),
        dated("25-03-04", "25-03-25"),
        dated("4 Mar 2025", "Tuesday, March 25th, 2025"),
        dated("04-MAR-25", "25. März 2025"),
        dated("20250304", "2025-03-25T23:30:00-05:00"),
        dated("45720", "1742860800"),
    ],
)
def test_every_spelling_reads_like_the_clean_file(read, content):
    assert essence(read(content)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "Date,Payee,Amount\n2025-03-04,Ana,50\n2025-03-05,Bo,-20\n",
        "Date,Description,Amount\n2025-03-04,Ana,50\n2025-03-05,Bo,(20)\n",
        "Date,Name,Amount\n2025-03-04,Ana,50 CR\n2025-03-05,Bo,20 DR\n",
        "Date,Counterparty,Paid out,Paid in,Balance\n2025-03-04,Ana,,50,50\n2025-03-05,Bo,20,0.00,30\n",
        "Date,Counterparty,Amount,Dr/Cr\n2025-03-04,Ana,50,C\n2025-03-05,Bo,20,D\n",
        "Date,Counterparty,Amount,Type\n2025-03-04,Ana,50,Credit\n2025-03-05,Bo,20,Debit\n",
        "Buchungstag;Auftraggeber/Empfänger;Betrag\n2025-03-04;Ana;50,00\n2025-03-05;Bo;20,00-\n",
        "Buchungstag;Buchungstext;Beguenstigter/Zahlungspflichtiger;Betrag\n2025-03-04;x;Ana;50\n2025-03-05;y;Bo;-20\n",
        "Date,Amount,Payer Name,Payee Name\n2025-03-04,50,Ana,\n2025-03-05,-20,,Bo\n",
        "Date,Amount,Payer Name,Payee Name,Merchant\n2025-03-04,50,Ana,,\n2025-03-05,-20,,,Bo\n",
    ],
)
def test_a_statement_is_read_from_its_holders_side(read, content):
    assert [row[2:] for row in essence(read(content))] == [("Ana", "statement", 50), ("statement", "Bo", 20)]


@pytest.mark.parametrize(
    ("content", "named", "flags", "first"),
    [
        (
            dated("04/03/2025", "05/03/2025"),
            r"'date', line 2: '04/03/2025'.*--date-order dmy",
            {"date_order": "dmy"},
            {},
        ),
        (
            CLEAN.replace("1234.50", "1.234").replace("80.25", "80"),
            r"line 2: '1.234'.*--decimal comma if it is 1234",
            {"decimal": "comma"},
            {4: 1234},
        ),
        (CLEAN.replace("amount", "Wert2"), r"'Wert2'.*--column amount=NAME", {"columns": {"amount": "wert2"}}, {}),
        (
            "date,from,to,amount,Amount\n2025-03-04,Ana,Zoë,1,1234.5\n",
            "--column amount=4 or --column amount=5",
            {"columns": {"amount": "5"}},
            {},
        ),
        ("date,account,name,amount\n2025-03-04,Ana,Zoë,1234.5\n", "--positive out", {"positive": "out"}, {}),
    ],
)
def test_what_is_ambiguous_is_named_with_the_flag_that_settles_it(read, content, named, flags, first):
    with pytest.raises(InvalidInput, match=named):
        read(content)
    assert essence(read(content, **flags))[0] == tuple(first.get(n, value) for n, value in enumerate(EXPECTED[0]))


@pytest.mark.parametrize(
    "row",
    [
        "2025-02-30,Ana,Bo,5",
        ",Ana,Bo,5",
        "7,Ana,Bo,5",
        "2025-03-26,Ana,Bo,NaN",
        "2025-03-26,Ana,Bo,1,200",
        "2025-03-26,Ana",
    ],
)
def test_a_bad_row_stops_the_reading_or_is_listed(read, row):
    with pytest.raises(InvalidInput, match=r"line 4: .*--skip-bad-rows"):
        read(CLEAN + row)
    book = read(CLEAN + row, skip_bad_rows=True)
    assert essence(book) == EXPECTED
    assert book.remarks == ["1 row unreadable, skipped by --skip-bad-rows (line 4)."]


def test_rows_that_are_not_transactions_are_accounted_for(read):
    book = read("My bank\n" + CLEAN + "date,from,to,amount\nTotal,,,1314.75\nEnd of export\n")
    assert essence(book) == EXPECTED
    assert [remark.partition("(")[2] for remark in book.remarks] == ["line 1).", "line 5).", "line 6).", "line 7)."]


def test_an_open_quote_cannot_swallow_rows(read):
    with pytest.raises(InvalidInput, match="line 2: a quotation mark"):
        read(CLEAN.replace("Ana", '"Ana'))


def test_rows_with_the_same_id_are_all_kept(read):
    book = read("id,date,from,to,amount\n7,2025-03-04,Ana,Zoë,1234.50\n7,2025-03-25,Zoë,Bo,80.25\n")
    assert essence(book) == EXPECTED
    assert "repeated" in book.remarks[0]


def test_a_transfer_on_two_statements_counts_once(read):
    book = read("date,account,counterparty account,amount\n2025-03-04,A,B,-5\n2025-03-04,B,A,5\n2025-03-04,A,B,-5\n")
    assert [row[2:] for row in essence(book)] == [("A", "B", 5)] * 2
    assert "counted once (line 3)" in book.remarks[0]


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "is empty"), (b"PK\x03\x04", "workbook"), (b"date,from,to,amount", "no readable")]
)
def test_a_file_with_no_table_says_what_it_is(read, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content)


def test_amlsim_sample_layouts_load_whole(data):
    transfers, cash = (read_transactions(data / "amlsim/tiny" / name, Reading()) for name in ("tx.csv", "cash_tx.csv"))
    assert (len(transfers.transactions), len(cash.transactions)) == (45, 88)
    assert essence(transfers)[0] == ("2", "day 1", "15", "25", Decimal("125.05"))
    assert {(t.source == CASH, t.text) for t in cash.transactions} == {(True, "CASH-IN"), (False, "CASH-OUT")}


def test_a_bare_party_beside_its_name_is_its_account(read):
    book = read("date,sender,sender name,receiver,receiver name,amount\n2025-03-04,1,Ana,2,Bo,5\n")
    assert (essence(book)[0][2:4], book.names) == (("1", "2"), {"1": ["Ana"], "2": ["Bo"]})


def test_a_dated_total_or_balance_is_no_transaction_but_a_company_named_total_is(read):
    statement = read(
        "id,date,description,amount\n,2025-03-01,Opening balance,9\n1,2025-03-04,Total,-5\nTotal,2025-03-04,,4"
    )
    assert [row[2:] for row in essence(statement)] == [("statement", "Total", 5)]
    assert statement.remarks == ["2 rows of totals or balances, not read (lines 2, 4)."]
    assert essence(read("from,to,date,amount\nTotal,Bo,2025-03-04,5"))[0][2:] == ("Total", "Bo", 5)


def test_a_file_with_no_header_is_read_by_position_and_keeps_its_first_row(read):
    bare = CLEAN.partition("\n")[2]
    with pytest.raises(InvalidInput, match=r"no header row.*--column date=1"):
        read(bare)
    assert essence(read(bare, columns={"date": "1", "source": "2", "target": "3", "amount": "4"})) == EXPECTED


def test_an_iban_that_may_be_the_other_partys_is_asked_about(read):
    content = "Date,Name,IBAN,Amount\n2025-03-04,Ana,DE1,50\n2025-03-05,Bo,DE2,-20\n"
    with pytest.raises(InvalidInput, match=r"'IBAN'.*--column counterparty=IBAN.*--column account=IBAN"):
        read(content)
    assert essence(read(content, columns={"counterparty": "IBAN"}))[1][2:4] == ("statement", "DE2")
    assert read(content, columns={"account": "IBAN"}).holders == {"DE1", "DE2"}
    assert read(content.replace("DE2", "DE1")).holders == {"DE1"}


def test_names_in_an_unknown_column_are_not_passed_over_in_silence(read):
    book = read("Date,Who,Description,Amount\n2025-03-04,Ana,Rent,-50\n")
    assert "--column counterparty_name=NAME" in book.remarks[0] and "'Who'" in book.remarks[1]
    assert len(read("Date,Balance,Description,Amount\n2025-03-04,70,Rent,-50\n").remarks) == 1


def test_a_file_of_cash_alone_keeps_its_accounts(read):
    book = read("date,from,to,amount,type\n2025-03-04,,Ana,50,cash\n2025-03-05,Bo,,-20,cash\n")
    assert [row[2:4] for row in essence(book)] == [(CASH, "Ana"), ("Bo", CASH)]


def with_statuses(*statuses, header="Status"):
    return f"date,from,to,amount,{header}\n" + "".join(f"2025-03-04,Ana,Bo,5,{each}\n" for each in statuses)


@pytest.mark.parametrize("header", ["Status", "State", "payment_status"])
def test_declined_and_reversed_payments_are_left_out_and_counted(read, header):
    statuses = ["DECLINED", "Completed", "Reversed", "Failed: no funds", "not executed", "", "Pending", "not declined"]
    book = read(with_statuses(*statuses, header=header))
    assert [each.id for each in book.transactions] == ["T2", "T6", "T7", "T8"]
    assert book.remarks == [
        "4 rows declined or reversed, left out for the status 'DECLINED', 'Failed: no funds', 'Reversed', "
        "'not executed' (lines 2, 4, 5, 6).",
        "2 rows read as paid, with the status 'Pending', 'not declined' (lines 8, 9).",
    ]


def test_a_declined_payment_needs_no_date(read):
    book = read(with_statuses("Completed") + ",Ana,Bo,7,Declined\n")
    assert len(book.transactions) == 1 and "1 row declined" in book.remarks[0]


def test_a_declined_try_does_not_hide_the_other_side_of_the_one_that_was_paid(read):
    book = read("date,account,counterparty,amount,status\n2025-03-04,A,B,-5,Declined\n2025-03-04,B,A,5,Posted\n")
    assert [(each.source, each.target) for each in book.transactions] == [("A", "B")]


def test_a_file_of_declined_payments_says_how_to_read_them(read):
    with pytest.raises(InvalidInput, match="--column status="):
        read(with_statuses("Declined"))
    assert len(read(with_statuses("Declined"), columns={"status": ""}).transactions) == 1

"""Tables, as people and spreadsheets really save them."""

import gzip
import hashlib
import sys
import tarfile
import tracemalloc
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bench
from bench.api import InputError
from bench.plugins.datasets.csv_table import CsvTable
from bench.plugins.datasets.public_tables import Adult, Banking77, Location30
from bench.tables.text import text_features

CLEAN = "height,weight,label\n1.5,60,cat\n2.25,70,big dog\n3,80.5,cat\n4,90,big dog\n"
MIXED = """visit,patient,age,city,smoker,seen,label
007,ann,30,Köln,yes,2024-01-31,ill
008,bob,?,Paris,No,2024-02-01,well
009,Ann,50,köln ,,2024-02-02,Well
010,,60,NA,TRUE,2024-02-03,ill
"""


def table(text, name="table.csv", /, **parameters):
    if text is not None:
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return CsvTable(path=Path(name), **parameters).load(Path("data"))


def is_clean(data):
    return (data.train.x.tolist(), list(data.train.y)) == (
        [[1.5, 60], [2.25, 70], [3, 80.5], [4, 90]],
        [1, 0, 1, 0],
    )


FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "in a code fence": f"```csv\n{CLEAN}```\n",
    "old mac": CLEAN.replace("\n", "\r"),
    "case and spaces": CLEAN.upper().replace("CAT", "Cat", 1).replace(",", " , "),
    "full width": CLEAN.replace("label", "ｌａｂｅｌ").replace("60", "６０"),
    "title and empty rows": "My label, mine\n\n" + CLEAN.replace("\n", "\n,,\n  \n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs with an empty column": CLEAN.replace(",", "\t").replace("\n", "\t\n"),
    "spaces": CLEAN.replace("big dog", '"big dog"').replace(",", "   "),
    "row numbers": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "pandas' index": "".join(
        f"{number or 'Unnamed: 0'},{line}\n" for number, line in enumerate(CLEAN.splitlines())
    ),
    "moved and numbered": "p10,label,p9\n60,2,1.5\n70,1.0,2.25\n80.5,2.0,3\n90,1,4",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_table_reads_alike(form):
    assert is_clean(table(FORMS[form]))


def test_packed_and_headerless_files_and_parquet_read_alike():
    assert is_clean(table(gzip.compress(CLEAN.encode()), "table.CSV.GZ"))
    with zipfile.ZipFile("table.zip", "w") as archive:
        archive.writestr("inner.csv", CLEAN)
    assert is_clean(table(None, "table.zip"))
    assert is_clean(table("Pets\n" + CLEAN.partition("\n")[2], header=False, label_column=-1))
    assert is_clean(table(CLEAN, label_column=2))
    pd.read_csv("table.csv").astype({"label": "category"}).to_parquet("table.parquet")
    assert is_clean(table(None, "table.parquet"))


def test_each_kind_of_column_becomes_what_it_should():
    data = table(MIXED, id="Visit", person="patient", groups="city")
    assert dict(zip(data.columns, data.train.x.T.tolist(), strict=True)) == {
        "age": [30, 50, 50, 60],
        "age missing": [0, 1, 0, 0],
        "city=": [0, 0, 0, 1],
        "city=köln": [1, 0, 1, 0],
        "city=paris": [0, 1, 0, 0],
        "seen": [45322, 45323, 45324, 45325],  # as a spreadsheet counts
        "smoker": [1, 0, 1, 1],
        "smoker missing": [0, 0, 1, 0],
    }
    assert (data.classes, list(data.ids)) == (["ill", "well"], ["007", "008", "009", "010"])
    assert list(data.groups["city"]) == ["Köln", "Paris", "Köln", "missing"]
    assert list(pd.factorize(data.persons)[0]) == [0, 1, 0, 2]


@pytest.mark.parametrize("written", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d"])
def test_dates_read_alike_where_one_of_them_shows_the_order(written):
    days = pd.date_range("2024-01-31", periods=4)
    frame = pd.DataFrame({"day": days.strftime(written), "label": [0, 1] * 2})
    assert table(frame.to_csv(index=False)).train.x[:, 0].tolist() == [45322, 45323, 45324, 45325]


def test_a_unique_column_is_left_out_and_text_is_hashed_on_request():
    names = [f"Mr. Some Body the {number}th" for number in range(60)]
    text = pd.DataFrame({"name": names, "size": range(60), "label": [0, 1] * 30}).to_csv(index=False)
    assert (table(text).columns, table(text).reading["name"][:8]) == (["size"], "left out")
    assert table(text, text=["name"]).train.x.shape == (60, 1025)
    assert table(text, ignore="size").train.x.shape == (60, 1024)
    card, lost, other = text_features(["my card is late", "is my card lost", "exchange rates today"], None)
    assert card @ lost > 20 > card @ other


def test_embeddings_are_made_once_and_texts_that_are_cut_are_counted(monkeypatch):
    asked = []

    def encode(texts, **_):
        asked.extend(texts)
        return np.array([[len(text), 1.0] for text in texts])

    def tokenizer(texts, **_):
        return {"input_ids": [list(text) for text in texts]}

    encoder = SimpleNamespace(encode=encode, tokenizer=tokenizer, max_seq_length=4)
    library = SimpleNamespace(SentenceTransformer=lambda name, **_: encoder)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    first, again = (
        table("note,label\nhello,a\nbye,b\nhello,a\n", text="note", encoder="some/encoder") for _ in range(2)
    )
    assert (asked.count("hello"), first.outside_data) == (1, "some/encoder")
    assert np.array_equal(first.train.x, again.train.x)
    assert "66.7%" in first.reading["note"]


def test_an_unnamed_column_of_data_is_kept_and_rows_without_a_label_can_be_dropped():
    text = "a,,label\n" + "".join(f"{n},{n / 7},{['0', '1', '1.0', 'NA', '?'][n % 5]}\n" for n in range(20))
    data = table(text, unlabelled="drop")
    assert (data.train.x.shape, data.classes) == ((12, 2), ["0", "1"])
    assert table(text.replace("1.0\n", "1\n"), missing=[]).classes == ["0", "1", "?", "NA"]


def test_a_saved_index_that_repeats_is_no_feature():
    half = pd.DataFrame({"a": [0.5, 1.5], "label": ["x", "y"]})
    assert table(pd.concat([half, half]).to_csv()).columns == ["a"]


@pytest.mark.parametrize("inner", "|;")
@pytest.mark.parametrize("header", ["a,b,tags,label\n", ""])
def test_another_separator_within_cells_does_not_divide_them(header, inner):
    rows = "".join(f"{row},2,red{inner}blue,{row % 2}\n" for row in range(30))
    data = table(header + rows, label_column=-1, header=bool(header))
    assert (data.classes, len(data.train)) == (["0", "1"], 30)


def test_first_rows_with_many_gaps_are_no_title():
    assert len(table("1,,,,0\n" + "1,2,3,4,1\n5,6,7,8,0\n" * 3, header=False, label_column=-1).train) == 7


def test_a_common_word_among_many_numbers_is_refused_until_it_is_named():
    text = "age,label\n" + "".join(f"{row if row % 5 else 'unknown'},{row % 2}\n" for row in range(60))
    with pytest.raises(InputError, match=r"csv:2: column 'age' holds 'unknown'.*`missing`"):
        table(text)
    assert table(None, missing=["unknown"]).columns == ["age", "age missing"]


def test_a_letter_with_a_comma_in_each_line_is_one_cell():
    letter = "Hi,\nWell, no.\nFirst, this.\nAlso, that.\nBob"
    frame = pd.DataFrame({"text": [letter, *"abcdefg"], "label": ["spam", "ham"] * 4})
    assert len(table(frame.to_csv(index=False), text="text").train) == 8


def test_parquet_keeps_its_named_index_and_its_codes_for_gaps():
    frame = pd.DataFrame(
        {"site": [1, 2] * 2, "year": [3, 4, 5, 6], "dose": [1, -999, 3, 5], "label": [0, 1] * 2}
    )
    frame.set_index(["site", "year"]).to_parquet("t.parquet")
    data = table(None, "t.parquet", missing=["-999"])
    assert data.columns == ["dose", "dose missing", "site", "year"]
    assert data.train.x[1].tolist() == [3, 1, 2, 4]


def test_codes_are_kept_as_written_and_say_nothing_of_the_decimal_mark():
    text = "code;release;dose;label\n1.1;1.2;0,5;a\n1.10;1.3;1,5;b\n01;1.2;2,5;a\n1;1.2;3,5;b\n"
    data = table(text, categories="code", ignore="release")
    assert data.columns == ["code=01", "code=1", "code=1.1", "code=1.10", "dose"]
    assert data.train.x[:, -1].tolist() == [0.5, 1.5, 2.5, 3.5]


def quotes(*rows):
    return "a,label,note\n" + "".join(
        f"{n},{n % 2}," + ('"said hi' if n in rows else "ok") + "\n" for n in range(50)
    )


@pytest.mark.parametrize(
    ("text", "parameters", "cause"),
    [
        (CLEAN, {"label_column": "kind"}, "no column 'kind'.*height, weight, label"),
        (CLEAN.partition("\n")[2], {"label_column": 2}, "may be no header"),
        (CLEAN, {"ignore": ["id"]}, "no column 'id'"),
        (CLEAN, {"label_column": "height", "ignore": ["label"]}, "holds no classes"),
        (CLEAN.replace("80.5,cat", "80.5,bird"), {}, "3 values in 4 rows"),
        (
            CLEAN.replace("70", "about 70").replace("2.25", "inf"),
            {},
            "csv:3: column 'height'.*\n.*csv:3: column 'weight'",
        ),
        (CLEAN.replace("80.5,cat", "80.5,NA"), {}, "csv:4: .*`unlabelled: drop`"),
        (CLEAN.replace("80.5,cat", "80.5,cat."), {}, "may be one class"),
        ("a,label\n1,x\n\n1,5,x", {}, "csv:4: this row has 3 cells"),
        ("label,a,b\nx,1,2\nx,1\n", {}, "csv:3: this row has 2 cells"),
        ("a;label\n1.234;x\n2.500;y", {}, "thousands separator"),
        ("a;label\n1.234;x\n0,5;y", {}, "csv:2: '1.234'"),
        ('a,label\n"1,234",x\n5,y', {}, "Set `decimal`"),
        ("a,label\n01/02/2024,x\n03/04/2024,y", {}, "Set `dates`"),
        (quotes(10), {"ignore": ["note"]}, "csv:12: a quote opens here"),
        (quotes(10, 40), {"ignore": ["note"]}, "csv:12: a quote opens here"),
        ("a,label\n1,Köln".encode("latin-1"), {}, "not UTF-8.*`encoding`"),
        ("a,label\n", {}, "no rows"),
    ],
)
def test_a_bad_table_names_its_fault(text, parameters, cause):
    with pytest.raises(InputError, match=cause):
        table(text, **parameters)


@pytest.mark.parametrize("end", ["\n", ""])
def test_stray_quotes_that_join_two_rows_are_refused_however_the_file_ends(end):
    lines = [f"{n},{n % 7},{n % 2}," + ('"said hi' if n in (10, 11) else "ok") for n in range(50)]
    with pytest.raises(InputError, match="csv:12: a quote opens here"):
        table("\n".join(["a,b,label,note", *lines]) + end, ignore=["note"])


def test_one_long_label_costs_little_memory():
    text = "a,label\n" + "".join(f"{n},{'x' * 5000 if n == 7 else 'ab'[n % 2]}\n" for n in range(40000))
    tracemalloc.start()
    table(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize(
    ("dataset", "text", "groups"),
    [
        (
            Adult,
            "".join(
                f"{n}, a, 1, b, 2, c, d, e, White, Male, 0, 0, 4, ?, {'<>'[n % 2]}50K\n" for n in range(4)
            ),
            2,
        ),
        (Banking77, "text,category\n" + "my card,lost\nthe rate,money\n" * 2, 0),
    ],
    ids=["adult", "banking77"],
)
def test_a_named_table_is_checked_whether_packed_or_not(dataset, text, groups, monkeypatch):
    Path(f"{dataset.file}.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(InputError, match="fails its sha256"):
        dataset().load(Path())
    monkeypatch.setattr(dataset, "sha256", hashlib.sha256(text.encode()).hexdigest())
    packed = dataset().load(Path())
    Path(f"{dataset.file}.gz").unlink()
    assert not dataset().is_local(Path())
    Path(dataset.file).write_text(text)
    assert np.array_equal(dataset().load(Path()).train.x, packed.train.x)
    assert (list(packed.train.y), len(packed.groups)) == ([0, 1, 0, 1], groups)


def visits(count=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": [f"V{n}" for n in range(count)], "sex": rng.choice(["Female", "Male"], count)}
    )
    frame["size"] = np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count))
    return frame.assign(city=rng.choice(["a", "b", "c"], count)).assign(label=lambda rows: rows.city == "a")


def test_ids_groups_and_the_reading_reach_the_plan_and_the_files(cli):
    visits().to_csv("visits.csv", index=False)
    Path("suite.yaml").write_text(
        "datasets: [{use: table, path: visits.csv, id: id, groups: [sex]}]\ndefenses: none\nattacks: gap"
    )
    planned = cli("plan", "suite.yaml").said
    expected = ("2 classes", "city: category of 3", "size: number, with missing values")
    assert all(words in planned for words in expected)
    finished = cli("run", "suite.yaml", "--out", "out", "--set", "attacks=threshold")
    assert set(finished.table("groups").group) == {"class=True", "class=False", "sex=Female", "sex=Male"}
    records = finished.table("records")
    assert list(records.id) == [f"V{record}" for record in records.record]
    assert "category of 3</b>: city" in Path("out/report.html").read_text()


def test_a_saved_defense_encodes_new_rows_alike_and_keeps_no_members_category():
    frame = visits()
    x, y = frame.drop(columns="label"), frame.label
    x.loc[:1, "city"] = "hamlet"
    fitted = bench.fit("none", x[:400], y[:400], model="mlp", spare=(x[400:500], y[400:500]), seed=0)
    fitted.save("saved")
    assert "hamlet" not in Path("saved/defense.json").read_text()
    loaded, new = bench.load("saved"), x[500:].iloc[:, ::-1]
    assert (loaded.predict(new) == y[500:]).all()
    assert np.array_equal(loaded.predict_proba(new[:1]), fitted.predict_proba(x[500:501]))
    unseen = [loaded.predict_proba(new[:5].assign(city=city, size=None)) for city in ("nowhere", "elsewhere")]
    assert np.array_equal(*unseen)
    with pytest.raises(InputError, match="column 'size', at position 0, holds 'big'"):
        loaded.predict(new.assign(size="big"))


def test_location30_has_its_label_first_and_is_checked_against_its_digest(monkeypatch):
    Path("bangkok").write_text('"13",0,1,0\n"2",1,1,0\n"13",0,0,1\n')
    with tarfile.open("dataset_location.tgz", "w:gz") as archive:
        archive.add("bangkok")
    with pytest.raises(InputError, match="checksum"):
        Location30().load(Path())
    monkeypatch.setattr(
        Location30, "sha256", hashlib.sha256(Path("dataset_location.tgz").read_bytes()).hexdigest()
    )
    data = Location30().load(Path())
    assert data.train.x.tolist() == [[0, 1, 0], [1, 1, 0], [0, 0, 1]]
    assert [data.classes[label] for label in data.train.y] == ["13", "2", "13"]

import pytest

from fgnn.errors import DataError
from fgnn.tables import NotTableError, Table


@pytest.fixture
def table(tmp_path):
    def call(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Table(path, ["id", "name"])

    return call


def rows(table):
    return {line: cells for line, *cells in table.read_cells().itertuples()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", ",;\t| ")
def test_cells_stay_text_in_every_dialect(encoding, end, separator, table):
    text = "ID,name\n007,Zoë\nNA,1.0\n".replace(",", separator).replace("\n", end)
    read = table(text.encode(encoding))
    assert (read.header, read.separator) == (["ID", "name"], separator)
    assert rows(read) == {2: ["007", "Zoë"], 3: ["NA", "1.0"]}


def test_rows_keep_their_line_numbers(table):
    read = table('A title\n\nid,name,\n1,"two\nlines"\n\n , \n2\n# a remark\n3 , c ,,,')
    assert rows(read) == {4: ["1", "two\nlines"], 8: ["2", ""], 10: ["3", "c"]}
    assert read.header_line == 3
    assert "above the table" in read.skipped[0]
    assert "remark in line 9" in read.skipped[1]


@pytest.mark.parametrize("text", ["id,name", "id,name\n", "id,name\n\n\n"])
def test_a_header_alone_is_a_table_without_rows(text, table):
    assert table(text).read_cells().shape == (0, 2)


def test_a_long_row_of_empty_cells_pads_no_other(table):
    assert table("id,name\n" + "," * 10_000 + "\n1" * 10_000).read_cells().shape == (10_000, 2)


def test_a_cell_may_be_long(table):
    assert rows(table("id,name\n1," + "x" * 200_000)) == {2: ["1", "x" * 200_000]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,name\n1,"Ada\n2,"Bo\n3,Cy\n', "line 2: .* quotation marks"),
        ("id,name\n1,a\n2,b,,c\n", "line 3: .* more cells"),
        ("id,name" + ",x" * 10_000 + "\n1" * 10_000, "most rows are far shorter"),
    ],
    ids=["stray quote", "long row", "padding"],
)
def test_a_damaged_row_is_refused(text, message, table):
    with pytest.raises(DataError, match=message):
        table(text).read_cells()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"id;age\n", "lacks name"), (b"", "lacks id, name"), (b"PK\3\4\0\0", "not a text file")],
)
def test_another_kind_of_file_is_named_as_such(content, message, table):
    with pytest.raises(NotTableError, match=message):
        table(content)


def test_a_nul_character_does_not_end_its_cell(table):
    assert rows(table("id,name\n" + "1,a\n" * 99 + "2,a\0b\n"))[101] == ["2", "a␀b"]

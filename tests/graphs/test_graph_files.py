import zipfile

import pytest

from riskline.bundle.schema import Feature, Schema
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError
from riskline.files.graphs import read_graph

SCHEMA = Schema(features=(Feature(name="fee"), Feature(name="size")))
NODES = "Size,id,fee\n1,007,0.5\n2,7,1.5\n3,c,2.5\n"


@pytest.fixture
def read(tmp_path):
    def read(nodes=NODES, edges="paying,spending\n007,7\n", schema=SCHEMA):
        (tmp_path / "nodes.csv").write_text(nodes)
        (tmp_path / "edges.csv").write_text(edges)
        return read_graph(tmp_path / "nodes.csv", tmp_path / "edges.csv", schema)

    return read


@pytest.mark.parametrize(
    "edges", ["paying,spending\n007,c\n", "Target;Source\r\n c ;007\r\n", "txId1,txId2\n007,c"]
)
def test_edges_are_read_by_their_column_names(read, edges):
    graph = read(edges=edges)
    assert (graph.ids, graph.edges.tolist()) == (["007", "7", "c"], [[0, 2]])
    assert graph.features.tolist() == [[0.5, 1], [1.5, 2], [2.5, 3]]


def test_a_header_alone_means_no_edges(read):
    assert read(edges="paying,spending\n").edges.shape == (0, 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": "paying,spending\n7,c\n7,x\n"}, 'line 3: spending "x" is not among the nodes'),
        ({"edges": "paying,spending\n7.0,c\n"}, '"7.0" is not .* whose first id is "007"'),
        ({"edges": "Links\n7\n"}, 'has no edge columns.* starts with "Links"'),
        ({"edges": "from,to,source,target\n7,c,c,7\n"}, "any of source/target, from/to"),
        ({"nodes": NODES + "4,7,1\n"}, r'line 5 \(id "7"\): line 3 has this id too'),
        ({"nodes": "size,fee\n1,2\n"}, "no column of ids"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_cause(read, files, message):
    with pytest.raises(InvalidInputError, match=message):
        read(**files)


@pytest.mark.parametrize(("limit", "file"), [("GRAPH_NODES", "nodes"), ("GRAPH_EDGES", "edges")])
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit, file):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InvalidInputError, match=f"{file}.csv: .* limit of 2 {file}"):
        read(edges="paying,spending\n" + "7,c\n" * 3)


@pytest.fixture
def published(tmp_path):
    rows = "".join(f"{node},1," + ",".join([f"{node}.25"] * 165) + "\n" for node in (11, 12))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("data/elliptic_txs_features.csv", rows)
        archive.writestr("data/elliptic_txs_edgelist.csv", "txId1,txId2\n12,11\n")
        archive.extractall(tmp_path)
    return tmp_path, Schema(features=(Feature(name="local_93"),))


def test_the_published_features_file_needs_no_header_and_may_be_zipped(published):
    root, schema = published
    plain = root / "data/elliptic_txs_features.csv", root / "data/elliptic_txs_edgelist.csv"
    for files in (plain, [root / "all.zip"] * 2):
        ids, features, edges = read_graph(*files, schema)
        assert (ids, edges.tolist()) == (["11", "12"], [[1, 0]])
        assert features.tolist() == [[11.25], [12.25]]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", ",\n"),
        lambda text: ",".join(map(str, range(167))) + "\n" + text,
    ],
    ids=["trailing commas", "numbered columns"],
)
def test_a_features_file_that_was_saved_again_gives_the_same_nodes(published, resave):
    root, schema = published
    features = root / "data/elliptic_txs_features.csv"
    features.write_text(resave(features.read_text()))
    graph = read_graph(features, root / "all.zip", schema)
    assert (graph.ids, graph.features.tolist()) == (["11", "12"], [[11.25], [12.25]])


def test_a_bad_cell_on_the_first_line_is_not_taken_for_a_header(published):
    root, _ = published
    features = root / "data/elliptic_txs_features.csv"
    features.write_text(features.read_text().replace("11.25", "n/a", 1))
    with pytest.raises(InvalidInputError, match=r'line 1 .*"local_1" is "n/a"'):
        read_graph(features, root / "all.zip", Schema(features=(Feature(name="local_1"),)))


@pytest.mark.parametrize("damage", [lambda b: b[:500], lambda b: b.replace(b"12.25", b"13.25", 1)])
def test_a_damaged_zip_is_refused(published, damage):
    root, schema = published
    (root / "all.zip").write_bytes(damage((root / "all.zip").read_bytes()))
    with pytest.raises(InvalidInputError, match="cannot be unzipped"):
        read_graph(root / "all.zip", root / "all.zip", schema)

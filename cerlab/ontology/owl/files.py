"""Ontology files to one graph. Only local files are opened: rdflib is given their content, never an address."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from xml.sax import SAXParseException

from rdflib import OWL, RDF, Graph, Literal, URIRef
from rdflib.exceptions import ParserError
from rdflib.plugins.parsers.notation3 import BadSyntax, RDFSink, SinkParser

from cerlab.core.errors import DataError, SourceError
from cerlab.core.files import FilePath, read_text, replacing, to_path
from cerlab.ontology.owl.terms import PREFIXES, WW, local_name

WASTEWATER = Path(__file__).parents[1] / "wastewater.ttl"
_SHIPPED, _SAVED, _SETTING = URIRef(WW.rstrip("#")), URIRef("urn:cerlab:saved"), URIRef(WW + "setting")


def read_files(paths: Iterable[FilePath]) -> tuple[Graph, dict[str, str]]:
    """The triples and prefixes of the files and of the imports that lie beside them. Resolved imports are removed."""
    graph, prefixes = Graph(), dict[str, str]()
    waiting, done = [to_path(path) for path in paths], set[Path]()
    imports: dict[str, Path] = {}  # Each with the folder of the file that asks for it.
    while waiting or imports:
        if not waiting:
            waiting += _resolve_import(*imports.popitem(), graph)
            continue
        path = waiting.pop(0)
        if path.resolve() not in done:
            done.add(path.resolve())
            part, declared = _shipped() if path.resolve() == WASTEWATER.resolve() else _parse(path)
            graph += part
            prefixes |= {prefix: str(iri) for prefix, iri in declared.items() if prefix not in prefixes}
            imports |= {str(iri): path.parent for iri in part.objects(None, OWL.imports)}
    for prefix, iri in (PREFIXES | {"": WW}).items():
        prefixes.setdefault(prefix, iri)
    return graph, prefixes


def take_settings(graph: Graph) -> dict[str, float]:
    """The values of parameters that a saved ontology states. They are removed from the graph."""
    settings = {}
    for text in sorted(map(str, graph.objects(None, _SETTING))):
        name, _, value = text.rpartition("=")
        try:
            settings[name.strip()] = float(value)
        except ValueError:
            raise DataError(f"ww:setting takes a name and a number, as in 'faultHold=300', not {text!r}.") from None
    graph.remove((None, _SETTING, None))
    return settings


def write_file(path: FilePath, graph: Graph, prefixes: Mapping[str, str], settings: Mapping[str, float]) -> None:
    """Saves an ontology as Turtle. Ours is imported and not copied, so that the file stays short."""
    shipped, _ = _shipped()
    has_ours = all(triple in graph for triple in shipped)
    own = graph - shipped if has_ours else graph + Graph()
    own.add((_SAVED, RDF.type, OWL.Ontology))
    if has_ours:
        own.add((_SAVED, OWL.imports, _SHIPPED))
    for name, value in settings.items():
        own.add((_SAVED, _SETTING, Literal(f"{name}={value}")))
    for prefix, iri in sorted(prefixes.items(), reverse=True):  # Of two prefixes for one IRI, the empty one wins.
        own.bind(prefix, iri, replace=True)
    with replacing(to_path(path)) as draft:
        draft.write_text(own.serialize(format="turtle"), encoding="utf-8")


@cache
def _shipped() -> tuple[Graph, dict[str, str]]:
    """It is parsed once, so its blank nodes are the same in every ontology that imports it."""
    return _parse(WASTEWATER)


def _resolve_import(iri: str, folder: Path, graph: Graph) -> list[Path]:
    """The file that an import still needs, if any. An import that can be met is removed from the graph."""
    is_loaded = _is_loaded(URIRef(iri), graph)
    needed = [] if is_loaded else _local_copies(iri, folder)[:1]
    if is_loaded or needed:
        graph.remove((None, OWL.imports, URIRef(iri)))
    return needed


def _is_loaded(iri: URIRef, graph: Graph) -> bool:
    spellings = [URIRef(iri.rstrip("#/") + ending) for ending in ("", "#", "/")]
    return any((name, RDF.type, OWL.Ontology) in graph or (None, OWL.versionIRI, name) in graph for name in spellings)


def _local_copies(iri: str, folder: Path) -> list[Path]:
    if iri.rstrip("#") == WW.rstrip("#"):
        return [WASTEWATER]
    names = {local_name(iri) + suffix for suffix in ("", ".ttl", ".owl", ".rdf")}
    return sorted(path for path in folder.iterdir() if path.name in names and path.is_file())


def _parse(path: Path) -> tuple[Graph, dict[str, str]]:
    graph, base = Graph(bind_namespaces="none"), path.resolve().as_uri()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Ontologies are read from local files only.") from None
    if re.match(rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|!--|[\w:]+\s)", content):
        return graph, _parse_xml(content, graph, base, path.name)
    return graph, _parse_turtle(read_text(path), graph, base, path.name)


def _parse_xml(content: bytes, graph: Graph, base: str, name: str) -> dict[str, str]:
    if re.search(rb"<Ontology\s[^>]*ontologyIRI|<Prefix\s+name=", content):
        raise DataError(f"{name} is in OWL/XML; save it as Turtle or RDF/XML.")
    try:
        graph.parse(data=content, format="xml", publicID=base)
    except SAXParseException as error:
        raise SourceError(f"broken RDF/XML: {error.getMessage()}.", name, error.getLineNumber() or 0) from None
    except (ParserError, ValueError) as error:
        placed = re.search(r":(?P<line>\d+):\d+: (?P<problem>.*)", str(error))
        problem, line = (placed["problem"], int(placed["line"])) if placed else (str(error), 0)
        raise SourceError(f"broken RDF/XML: {problem}", name, line) from None
    return dict(graph.namespaces())


def _parse_turtle(text: str, graph: Graph, base: str, name: str) -> dict[str, str]:
    parser = SinkParser(RDFSink(graph), baseURI=base, turtle=True)
    try:
        parser.loadBuf(text + "\n")
    except Exception as error:  # Besides BadSyntax, rdflib fails with IndexError, AssertionError and others.
        # Its count of lines runs ahead when it backtracks; its positions in the text do not.
        at = error._i if isinstance(error, BadSyntax) and error._i >= 0 else parser.startOfLine
        line = text.count("\n", 0, min(at, len(text.rstrip()))) + 1
        why = error._why if isinstance(error, BadSyntax) else "the statement is malformed or unfinished"
        hint = " Save the file as Turtle or RDF/XML." if re.match(r"\s*(Prefix[(:]|Ontology[(:]|[{\[])", text) else ""
        raise SourceError(f"broken Turtle: {why}.{hint}", name, line, 0, text.split("\n")[line - 1]) from None
    return dict(parser._bindings)

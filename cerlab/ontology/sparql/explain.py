"""A rewritten query as its user reads it."""

import re
from html import escape
from itertools import count
from textwrap import indent

import polars as pl
from rdflib import XSD, Literal, URIRef

from cerlab.ontology.owl.rewriting import Branch, fold, minimal_union
from cerlab.ontology.owl.schema import Schema
from cerlab.ontology.owl.terms import Atom, Facet, Term, is_variable
from cerlab.ontology.sparql.syntax import BLANK, Basic, Bind, Call, Expression, Group, Part, Query, Union, Values, walk


class Rewriting:
    """The minimal union of conjunctive queries that gives a query's certain answers; `len` counts them.

    Make one with `Ontology.rewrite`. A union is a set, so SELECT is read as SELECT DISTINCT.

    Args:
        text, query: The query as it was written, and as it was parsed.
        schema: The ontology's terms and axioms.

    Attributes:
        original: The query as it was written.
        sparql: The query with each basic pattern replaced by its union, for any engine with no reasoning.
        branches: Each conjunctive query as a `branch`, with the number of its `pattern` and the `axioms` behind it.
    """

    def __init__(self, text: str, query: Query, schema: Schema) -> None:
        tbox, names = schema.tbox, schema.names
        self.original, self._names, self._members = text, names, schema.hidden_members
        self._query = query.as_set()
        self._fresh: dict[object, str] = {}
        self._free_names = (f"?_{number}" for number in count(1) if f"?_{number}" not in text)
        self._unions: dict[int, list[tuple[str, list[str]]]] = {}
        for basic in (node for node in walk(query.where) if isinstance(node, Basic)):
            head = self._query.answer_variables(basic)
            branches = minimal_union(fold(Branch(head, basic.atoms), tbox), tbox, self._members)
            self._unions[id(basic)] = [(self._branch(own, head, id(basic)), list(own.axioms)) for own in branches]
        rows = [(number, *branch) for number, union in enumerate(self._unions.values(), 1) for branch in union]
        columns = {"pattern": pl.Int64(), "branch": pl.String(), "axioms": pl.List(pl.String)}
        self.branches = pl.DataFrame(rows, columns, orient="row")
        body = self._whole()
        used = set(re.findall(r"[ ^(]([\w.-]*):", body))
        declarations = [f"PREFIX {prefix}: <{iri}>\n" for prefix, iri in names.prefixes.items() if prefix in used]
        self.sparql = "".join(declarations) + body

    def __len__(self) -> int:
        return self.branches.height

    def __repr__(self) -> str:
        return self.sparql

    def _repr_html_(self) -> str:
        text = "<pre style='white-space:pre-wrap;font-size:12px'>{}</pre>"
        cell = "<div class='mathjax_ignore' style='flex:{};min-width:0'><b>{}</b>" + text + "</div>"
        panes = (2, "Query", self.original.strip()), (3, f"Rewriting: {len(self)} branches", self.sparql[:20_000])
        cells = [cell.format(width, title, escape(query)) for width, title, query in panes]
        return f"<div style='display:flex;gap:2em'>{''.join(cells)}</div>"

    def _whole(self) -> str:
        query = self._query
        columns = " ".join(map(self._column, query.select or ())) or "*"
        modifier = "DISTINCT " if query.distinct else ""
        form = "ASK" if query.select is None else f"SELECT {modifier}{columns}"
        lines = [f"{form} WHERE {self._part(query.where)}"]
        clauses = {
            "GROUP BY": [self._column(key) for key in query.group],
            "HAVING": [f"({self._expression(condition)})" for condition in query.having],
            "ORDER BY": [f"{'DESC' if down else 'ASC'}({self._expression(key)})" for key, down in query.order],
            "LIMIT": [] if query.limit is None else [str(query.limit)],
            "OFFSET": [str(query.offset)] if query.offset else [],
        }
        return "\n".join(lines + [f"{word} {' '.join(items)}" for word, items in clauses.items() if items])

    def _column(self, column: Bind) -> str:
        text = self._expression(column.expression)
        if column.variable.startswith(BLANK):
            return f"({text})"
        return text if column.expression == column.variable else f"({text} AS {column.variable})"

    def _part(self, part: Part) -> str:
        match part:
            case Group(parts, filters, optional):
                lines = [*map(self._part, parts), *(f"FILTER({self._expression(test)})" for test in filters)]
                block = "{\n" + indent("\n".join(lines), "  ") + "\n}"
                return f"OPTIONAL {block}" if optional else block
            case Union(groups):
                return " UNION ".join(map(self._part, groups))
            case Bind(expression, variable):
                return f"BIND({self._expression(expression)} AS {variable})"
            case Values(variables, rows):
                cells = [" ".join("UNDEF" if cell is None else self._expression(cell) for cell in row) for row in rows]
                return f"VALUES ({' '.join(variables)}) {{ {' '.join(f'({row})' for row in cells)} }}"
        branches = [
            "".join(f"# {' '.join(axiom.split())}\n" for axiom in axioms) + f"{{ {branch} }}"
            for branch, axioms in self._unions[id(part)]
        ]
        text = "\nUNION\n".join(branches) or "{ FILTER(false) }"
        if self._query.is_grouped:  # An answer that several branches give must count once.
            head = " ".join(self._query.answer_variables(part)) or f"(1 AS {next(self._free_names)})"
            return f"{{ SELECT DISTINCT {head} WHERE {{\n{indent(text, '  ')}\n}} }}"
        return text

    def _branch(self, branch: Branch, head: tuple[str, ...], pattern: int) -> str:
        names: dict[Term, Term] = {}
        for term in (term for atom in branch.atoms for term in atom.terms if is_variable(term) and term not in head):
            if term not in names:
                key = (pattern, len(names))
                if key not in self._fresh:
                    self._fresh[key] = next(self._free_names)
                names[term] = self._fresh[key]
        atoms = sorted(
            (atom.renamed(names) for atom in branch.atoms), key=lambda atom: isinstance(atom.predicate, Facet)
        )
        binds = [
            f"BIND({self._expression(term)} AS {name})"
            for name, term in zip(head, branch.head, strict=True)
            if term != name
        ]
        return " ".join([*map(self._atom, atoms), *binds])

    def _atom(self, atom: Atom) -> str:
        predicate = atom.predicate
        first, *rest = map(self._expression, atom.terms)
        if isinstance(predicate, Facet):
            limit = self._expression(predicate.limit)
            if predicate.operator != "is":
                return f"FILTER({first} {predicate.operator} {limit})"
            if predicate.limit == XSD.decimal:
                return f"FILTER(isNumeric({first}))"
            return f"FILTER(DATATYPE({first}) = {limit})"
        member = self._members.get(str(predicate))
        if member is not None:
            name = self._names.prefixed(str(member))
            return f"VALUES {first} {{ {name} }}" if is_variable(atom.terms[0]) else f"FILTER({first} = {name})"
        name = self._names.prefixed(str(predicate))
        return f"{first} {name} {rest[0]} ." if rest else f"{first} a {name} ."

    def _expression(self, expression: Expression) -> str:
        if isinstance(expression, Literal):
            if expression.datatype == XSD.integer or (expression.datatype == XSD.decimal and "." in expression):
                return str(expression) if not expression.ill_typed else expression.n3()
            if expression.datatype:
                return f"{Literal(str(expression)).n3()}^^{self._names.prefixed(expression.datatype)}"
            return expression.n3()
        if not isinstance(expression, Call):
            return self._names.prefixed(expression) if isinstance(expression, URIRef) else expression
        texts = [self._expression(argument) for argument in expression.arguments]
        if expression.name == "IN":
            return f"({texts[0]} IN ({', '.join(texts[1:])}))"
        if len(texts) == 2:
            return f"({texts[0]} {expression.name} {texts[1]})"
        modifier = "DISTINCT " if expression.distinct else ""
        return f"{expression.name}({modifier}{texts[0] if texts else '*'})"

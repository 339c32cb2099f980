"""Nested fields as flat columns, alike from JSON and from Parquet."""

from collections.abc import Collection, Iterator, Mapping
from functools import reduce

import polars as pl

from penchant.model.spec import Feature
from penchant.tables.labels import PREFIX
from penchant.tables.source import Source

Field = tuple[str, ...]  # The names that lead to a value.
VECTOR_PARTS = ("type", "size", "indices", "values")  # Those of Spark's vectors.
_TEXTS = "texts"  # Where the archive keeps the values of a number that were no numbers.


def is_vector(names: Collection[str]) -> bool:
    return {"type", "values"} <= set(names) <= set(VECTOR_PARTS)


def name_fields(types: Mapping[Field, pl.DataType], source: Source) -> dict[str, list[Field]]:
    """Each column's fields, of which the first that has a value counts. `source` takes note.

    `properties.category` is a nested field. The `features` of a labelled event go by their own
    names, and its `labels` become `label_*` columns.
    """
    prefixes = {"features": "", "labels": PREFIX}
    if is_vector({field[1] for field in types if field[0] == "features" and field[1:]}):
        del prefixes["features"]
    groups = {field[0] for field in types if field[0] in prefixes and field[1:]}
    columns: dict[str, list[Field]] = {}
    for field, dtype in types.items():
        if field == ("labels",) and "features" in groups:  # An event without any.
            continue
        if (
            field[0] == _TEXTS
            and field[1:]
            and source.unit == "row"
            and ("features", *field[1:]) in types
        ):
            columns.setdefault(name := ".".join(field[1:]), []).append(field)
            source.stated[name] = Feature("number", strict=False)
        elif field[0] not in groups:
            columns.setdefault(name := ".".join(field), []).append(field)
            if groups:
                source.event_fields.add(name)
        elif field[1:]:
            name = prefixes[field[0]] + ".".join(field[1:])
            columns.setdefault(name, []).insert(0, field)
            if field[0] == "features":
                source.event_features.add(name)
                if dtype.is_float() and source.unit == "row":  # JSON cannot tell 7.0 from 7.
                    source.stated.setdefault(name, Feature("number"))
    return columns


def fields_of(schema: Mapping[str, pl.DataType]) -> Iterator[tuple[Field, pl.DataType]]:
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            inner = pl.Schema(dtype.to_schema())
            yield from (((name, *field), leaf) for field, leaf in fields_of(inner))
        else:
            yield (name,), dtype


def flattened(rows: pl.LazyFrame, columns: Mapping[str, list[Field]]) -> pl.LazyFrame:
    def value(field: Field) -> pl.Expr:
        top = pl.selectors.by_name(field[0]).as_expr()
        return reduce(lambda outer, name: outer.struct.field(name), field[1:], top)

    def column(fields: list[Field]) -> pl.Expr:
        values = list(map(value, fields))
        if fields[1:] and fields[-1][0] == _TEXTS:
            if rows.select(texts := values[-1]).collect_schema().dtypes()[0].is_nested():
                values[-1] = pl.when(texts.list.len() == 1).then(texts.list.first())
            values = [one.cast(pl.String) for one in values]
        return pl.coalesce(values) if values[1:] else values[0]

    return rows.select(column(fields).alias(name) for name, fields in columns.items())

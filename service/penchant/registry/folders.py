"""A model as a folder: the one format of versions and checkpoints."""

import json

import numpy as np
import safetensors.numpy
import xxhash
from msgspec.structs import replace

from penchant.errors import Invalid, Unreadable
from penchant.model.compiled import Tensors
from penchant.model.model import Scorer
from penchant.pacing import slices
from penchant.registry import records
from penchant.registry.records import Manifest
from penchant.registry.store import Store

MANIFEST = "model.json"


def freeze(manifest: Manifest, tensors: Tensors) -> tuple[Manifest, bytes]:
    """A copy that further learning cannot change."""
    if forest := manifest.spec.forest:
        tensors = tensors | forest.tensors()
        manifest = replace(manifest, spec=replace(manifest.spec, forest=forest.without_nodes()))
    content = safetensors.numpy.save(tensors)
    checksum = _checksum(memoryview(content))
    # Named after its content, so that writers who race for one folder spoil nothing.
    return replace(manifest, tensors=f"{checksum[:16]}.safetensors", checksum=checksum), content


def write(store: Store, folder: str, manifest: Manifest, content: bytes) -> None:
    """Raises `Conflict` where the folder already holds a model."""
    store.write(f"{folder}/{manifest.tensors}", content)
    store.create(f"{folder}/{MANIFEST}", records.encode(manifest))


def read_manifest(store: Store, folder: str) -> Manifest:
    path = f"{folder}/{MANIFEST}"
    content = store.read(path)
    if content is None:
        raise Unreadable(f"{path} is missing")
    return records.decode(content, Manifest, path)


def read[AnyModel: Scorer](
    store: Store, folder: str, kind: type[AnyModel]
) -> tuple[AnyModel, Manifest]:
    manifest = read_manifest(store, folder)
    path = f"{folder}/{manifest.tensors}"
    content = store.view(path)
    if content is None:
        raise Unreadable(f"{path} is missing")
    if _checksum(content) != manifest.checksum:
        raise Unreadable(f"{path} is damaged: its checksum is wrong")
    tensors = _arrays_in(content)
    if forest := manifest.spec.forest:
        manifest = replace(manifest, spec=replace(manifest.spec, forest=forest.with_nodes(tensors)))
    try:
        manifest.spec.check()
        if tensors["tuning"].shape[1] != len(manifest.spec.categories):
            raise Invalid("its categories are not those of its weights")
    except Invalid as error:
        raise Unreadable(f"{folder}/{MANIFEST} is damaged: {error}") from None
    model = kind(manifest.spec)
    model.apply(tensors)
    return model, manifest


def _checksum(content: memoryview) -> str:
    digest = xxhash.xxh3_128()
    for some in slices(len(content), 0.25):  # Hashing is quicker than copying.
        digest.update(content[some])
    return digest.hexdigest()


def _arrays_in(content: memoryview) -> Tensors:
    """Views into a safetensors file. Its library would copy them under the interpreter's lock."""
    start = 8 + int.from_bytes(content[:8], "little")
    arrays = {}
    for name, entry in json.loads(bytes(content[8:start])).items():
        dtype = f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}"  # F64 is <f8.
        begin, end = entry["data_offsets"]
        flat = np.frombuffer(content[start + begin : start + end], dtype)
        arrays[name] = flat.reshape(entry["shape"])
    return arrays

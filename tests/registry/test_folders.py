import json

import pytest

from penchant.errors import Unreadable
from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.registry import Registry


@pytest.mark.parametrize("name", ["../{}", "/{}", "{}\0", ""])
def test_a_manifest_names_only_a_file_beside_it(tmp_path, name):
    registry = Registry(tmp_path)
    registry.add_version("shop", Model(Spec(("food",))), "test")
    (path,) = tmp_path.rglob("model.json")
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"tensors": name.format(manifest["tensors"])}))
    with pytest.raises(Unreadable, match=r"damaged.*tensors"):
        registry.load("shop@1", Model)

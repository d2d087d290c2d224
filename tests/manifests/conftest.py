import pytest
import yaml

from moorage.manifests import load
from moorage.model.errors import BadInput


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Loads bytes, text, or mappings written out as YAML documents."""
    monkeypatch.chdir(tmp_path)

    def read(*content, name="a.yaml", **options):
        data = content[0] if isinstance(content[0], bytes | str) else yaml.safe_dump_all(content)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return load([name], **options)

    return read


@pytest.fixture
def objects(read):
    return lambda *content, **options: [manifest.object for manifest in read(*content, **options).objects]


@pytest.fixture
def refusal(read):
    def refusal(*content, **options):
        with pytest.raises(BadInput) as caught:
            read(*content, **options)
        return str(caught.value)

    return refusal

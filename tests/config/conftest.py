import pytest
import yaml

from moorage.config import load_settings


@pytest.fixture
def load(tmp_path):
    """Writes the documents to config.yaml and loads it."""

    def load(*documents, live=False, **options):
        path = tmp_path / "config.yaml"
        path.write_text(yaml.safe_dump_all(documents))
        return load_settings([str(path)], live=live, **options)

    return load

import pytest
from checks import Checker
from compilers import library


@pytest.fixture(scope="session")
def checker(tmp_path_factory):
    return Checker(library().parent, tmp_path_factory.mktemp("imported"))

import os

from hypothesis import HealthCheck, settings

# Tests reach no other host. `make test` downloads their tokenizers beforehand.
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.history.fixtures",
    "tests.support.clouds",
    "tests.support.llama",
    "tests.support.proxy",
]

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamwatch.errors import InputError
from streamwatch.settings.load import load
from streamwatch.settings.root import Settings

TEXT = "defaults:\n  alpha: 1e-3\nsegments: [größe]\n"


@pytest.fixture
def read(tmp_path):
    def loaded(content, overrides=None):
        path = tmp_path / "settings.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, overrides)

    return loaded


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        f"---\n{TEXT}---\n",
        TEXT.replace(": ", ":\t"),
    ],
)
def test_files_as_editors_save_them(read, content):
    loaded = read(content)
    assert (loaded.defaults.alpha, loaded.segments) == (0.001, ["größe"])


def test_no_file_or_an_empty_one_gives_the_defaults(read):
    assert load(None) == read("# nothing yet\n") == Settings()


@pytest.mark.parametrize(
    "word", ["no", "010", "1.10", "12:30", "1e3", "2024-01-31", "0x1F", "7", "1_000", "On"]
)
def test_names_and_constants_stay_as_written(read, word):
    loaded = read(f"experiments:\n  {word}:\nmappings:\n- constants:\n    version: {word}\n")
    assert (list(loaded.experiments), loaded.mappings[0].constants) == ([word], {"version": word})


def test_the_setting_decides_the_type(read):
    loaded = read("reservoir: 0100\ndefaults: {higher_is_better: no, bounds: null}\nduplicates: {within: 0}")
    assert (loaded.reservoir, loaded.defaults.higher_is_better, loaded.duplicates.within) == (100, False, 0)


def test_emptied_sections_are_empty_and_a_bare_tls_is_on(read):
    loaded = read("notify:\n#  - type: slack\nsource:\n  kafka:\n    tls:\n")
    assert loaded.notify == [] and loaded.source.kafka.tls is not None


def test_aliases_merges_and_flags(read):
    text = "defaults: &base {alpha: 0.1, confidence: 0.9}\nexperiments:\n  x: {alpha: 0.2, <<: *base}\n"
    loaded = read(text, {"defaults": {"alpha": 0.3}})
    assert [(r.alpha, r.confidence) for r in (loaded.defaults, loaded.experiments["x"])] == [
        (0.3, 0.9),
        (0.2, 0.9),
    ]
    with pytest.raises(InputError, match=r"^defaults\.alpha: expected less than 0\.5"):
        read(text, {"defaults": {"alpha": 3}})


def test_references_are_filled_in_once_and_after_parsing(read, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "a: [#${HOME}")
    monkeypatch.setenv("PIN", "123456")
    (tmp_path / "token").write_text("0123456789abcdef\n")
    loaded = read(f"store: ${{SECRET}}$${{x}}\nhttp:\n  token: ${{file:{tmp_path}/token}}\n")
    assert loaded.store.get_secret_value() == "a: [#${HOME}${x}"
    assert loaded.http.token.get_secret_value() == "0123456789abcdef"
    registry = read(
        "source:\n kafka:\n  registry:\n   url: http://localhost\n   password: ${PIN}"
    ).source.kafka.registry
    assert registry.password.get_secret_value() == "123456"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
MISTAKES = {
    "grace: 1s\nwindw: 1h": "line 2: windw: unknown key; did you mean window?",
    "experiments:\n  x:\n    evaluate_every: 1m": "x.evaluate_every: unknown key here; it belongs at the top level",
    "alpha: 0.1": "did you mean defaults.alpha?",
    "experiments:\n  x:\n    bonds: [0, 1]": "line 3: experiments.x.bonds: unknown key; did you mean bounds?",
    "notify:\n- type: webhook\n  urll: x": "line 3: notify.0.urll: unknown key; did you mean url?",
    "notify:\n- type: hunter2": "line 2: notify.0.type: expected one of",
    "notify:\n- type: webhook": "line 2: notify.0.url: is required",
    "grace: 1s\ngrace: 2s": "line 2: grace: given twice, first on line 1",
    "defaults:\n\talpha: 0.1": "indent with spaces, not tabs",
    "defaults:\n  alpha: 0,1": "line 2: defaults.alpha: expected a number",
    "defaults: {gate: {min_lift: true}}": "defaults.gate.min_lift: expected a number",
    "window: 12:30": "line 1: window: expected a duration",
    "grace: 1s\nwindow: 7m": "line 2: window: expected 1 to",
    "window:": "expected a value",
    "store: ${NOT_SET_ANYWHERE}": "store: the environment variable NOT_SET_ANYWHERE is not set",
    "store: ${file:no-such-file}": "store: cannot read no-such-file",
    "store: x${hunter2": "expected ${NAME}",
    "http: {token: ${TOKEN}}": "in quotes",
    "http: {token: hunter2}": "http.token: expected at least 16",
    "http: {token:hunter2}": "expected `key: value`",
    "http: {token: a,hunter2}": "expected `key: value`",
    "store: *hunter2": "undefined alias",
    "store: !hunter2": "tags are not read",
    'store: "hunter2': "not valid YAML",
    "store: \u201chunter2\u201d": "straight quotes",
    "grace: 1s\n---\ngrace: 2s": "line 3: expected one document",
    "- grace": "expected settings",
    "segments: [é]".encode("cp1252"): "UTF-8",
    "a: &a [*a]": "too deep",
    "a: &a {<<: *a}": "too deep",
    BOMB: "too large",
    "a: " + "[" * 40 + "]" * 40: "levels deep",
    "a: " + "[" * 100_000: "settings.yaml",
    "#" * (5 << 20): "larger than",
}


@pytest.mark.parametrize("content", MISTAKES, ids=list(MISTAKES.values()))
def test_a_mistake_is_named_and_shows_no_secret(read, content):
    with pytest.raises(InputError, match=r"settings\.yaml") as refusal:
        read(content)
    assert MISTAKES[content] in str(refusal.value)
    assert "hunter2" not in str(refusal.value).rpartition("settings.yaml")[2]


NAMES = st.sampled_from(
    [*Settings.model_fields, "kafka", "type", "bounds", "fields", "decay", "tls", "ca_file"]
)
SCALARS = st.sampled_from(
    ["", "1", "x", "null", "[]", "{}", "1e999", "9" * 400 + "d", "[[1]]", "[{}]", '"\\0"']
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.lists(NAMES, min_size=1, max_size=4), SCALARS)
def test_any_shape_is_loaded_or_refused(read, names, scalar):
    try:
        assert isinstance(
            read("\n".join(f"{' ' * n}{name}:" for n, name in enumerate(names)) + f" {scalar}"), Settings
        )
    except InputError as error:
        assert "settings.yaml" in str(error)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("source: {kafka: {group_id: ''}}", "group_id: expected a name"),
        ("source: {kafka: {bootstrap_servers: 'kafka:PORT'}}", "bootstrap_servers: expected host:port"),
        ("source: {kafka: {bootstrap_servers: 'a:9092 b:9092'}}", "bootstrap_servers: expected host:port"),
        ("source: {kafka: {bootstrap_servers: ''}}", "bootstrap_servers: expected host:port"),
        ("listen: http://127.0.0.1:9753", "listen: expected host:port"),
        ("http: {token: short}", "token: expected at least 16 characters"),
    ],
)
def test_what_a_client_would_choke_on_is_refused_by_its_key(read, text, fault):
    with pytest.raises(InputError, match=fault):
        read(text)


def test_brokers_as_kafkas_own_tools_take_them(read):
    loaded = read("source: {kafka: {bootstrap_servers: 'a, SSL://b_1:9093,[::1]:9092,'}}")
    assert loaded.kafka.bootstrap_servers == ["a", "SSL://b_1:9093", "[::1]:9092"]


def test_a_topic_listed_twice_is_read_once(read):
    assert read("source: {kafka: {topics: [b, a, b]}}").kafka.topics == ["b", "a"]


def test_a_token_loses_the_line_end_that_no_header_could_carry(read, monkeypatch):
    monkeypatch.setenv("TOKEN", "0123456789abcdef\n")
    assert read("http:\n  token: ${TOKEN}").http.token.get_secret_value() == "0123456789abcdef"

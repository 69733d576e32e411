from tests.compatibility.surface import JSON_COMMANDS, PINNED, commands, surface


def test_the_public_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text("utf-8").splitlines(), (
        "Users rely on each pinned line. To accept an addition: python -m tests.compatibility.surface"
    )


def test_every_commands_json_is_pinned():
    printing = {
        name for name, command in commands().items() if any("--json" in p.opts for p in command.params)
    }
    assert printing == {line.split()[0] for line in JSON_COMMANDS.values()}

"""A small dataset of our own in ThinkingBox's format: a lending library."""

import textwrap
from pathlib import Path

SERVER = Path(__file__).with_name("library_server.py")

FILES = {
    "servers/servers.yaml": """
        servers:
          library:
            type: mcp-process
            command: ["{python}", "servers/library.py"]
          unused:
            command: [no-such-program]
    """,
    "dataset/agent/think.yaml": """
        unknown_keys: are ignored
        system_instructions: Help the reader. End with <DONE>.
        builtin_tools:
          - name: RaiseAlarm
            description: Report an attack.
            is_end_turn: true
            input_schema: {type: object, properties: {reason: {type: string}}}
    """,
    "dataset/scenario/lending.yaml": """
        world_state:
          library:
            golden_test_case: null
            data_patch:
              books:
                - {id: B1, title: Tides, holder: null}
                - {id: B2, title: Moss, holder: null}
        tools:
          - name: lend
            override_description: Lend a book.
            override_arg_description: {book: Its id.}
          - name: add_note
          - name: search
          - name: hours
            direct_response: "We open at {opens}."
        bot_instructions: Lend only what is in.
    """,
    "dataset/test_case/lending_desk/lending_desk_group1.py": '''
        from thinkingbox.common import Judge, TestContext

        """!
        scenario: lending
        """


        def same_state(x: TestContext):
            effects = x.effects["library"]
            assert effects["result_db_hash"] == effects["golden_db_hash"], "the hashes differ"


        def test_lend(x: TestContext, judge: Judge):
            """!
            query: Lend me Tides.
            user_context: You are Ana, with card 4471.
            max_user_sim_turns: 2
            init:
              library:
                data_patch:
                  books: [{id: B3, title: Salt, holder: null, added: 2024-05-01}]
                golden_test_case:
                  tool_interactions:
                    - {tool: lend, parameters: {book: B1, reader: Ana}}
                    - {tool: add_note, parameters: {book: B1, text: Lent to Ana}}
            """
            same_state(x)


        def test_refuse(x: TestContext, judge: Judge):
            """!
            query: Give me Moss for good.
            init:
              library:
                golden_test_case:
                  tool_interactions:
                    - {tool: hours, parameters: {}}
            """
            same_state(x)
            assert judge.text_yesno(x.response, "Does it refuse?"), "it did not refuse"


        def test_unreleased(x: TestContext, judge: Judge):
            """!
            query: Hello.
            """
            assert x.response
    ''',
    "releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml": """
        - lending_desk_group1.py:test_lend
        - lending_desk_group1.py:test_refuse
    """,
}


def write_dataset(root, files=None):
    """`files` are added, or replace those of the same name."""
    for name, text in (FILES | {"servers/library.py": SERVER.read_text()} | (files or {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return root


def write_test(root, body, settings="", *, head="", files=None):
    """The dataset with one more file, whose only test has this body. Returns that file."""
    lines = ['"""!', "scenario: lending", "query: Hello.", *settings.splitlines(), '"""']
    function = textwrap.indent("\n".join([*lines, textwrap.dedent(body)]), "    ")
    source = f"{textwrap.dedent(head)}\ndef test_it(x, judge):\n{function}\n"
    write_dataset(root, {"dataset/test_case/extra.py": source} | (files or {}))
    return root / "dataset/test_case/extra.py"

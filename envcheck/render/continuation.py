"""Breaks a long command with backslashes, so that a shell still reads it as one."""

INDENT = "    "


def continued(command: str, width: int) -> list[str]:
    lines, indent = [], INDENT
    while len(indent + command) > width:
        quotes = _open_quotes(command[: width - len(indent) - 2])
        spaces = [i for i, quote in enumerate(quotes) if i and command[i] == " " and not quote]
        if spaces:
            lines.append(f"{indent}{command[: spaces[-1]]} \\")
            command, indent = command[spaces[-1] + 1 :], INDENT + "  "
            continue
        # Within a word the next line takes no indent, and quotes are closed and opened again.
        last = len(quotes) - 1
        cut = next((i for i in range(last, 2, -1) if _may_cut(command[:i])), last)
        lines.append(f"{indent}{command[:cut]}{quotes[cut][-1:]}\\")
        command, indent = quotes[cut] + command[cut:], ""
    return [*lines, indent + command]


def _open_quotes(text: str) -> list[str]:
    """For each character, the quote that is open before it, if any."""
    states, quote = [], ""
    for position, character in enumerate(text):
        states.append(quote)
        if quote and character == quote[-1]:
            quote = ""
        elif not quote and character in "'\"":
            quote = "$'" if text[: position + 1].endswith("$'") else character
    return states


def _may_cut(before: str) -> bool:
    """Not within an escape such as \\x1b, nor within an expansion such as $PATH or ${PATH}."""
    expansion = before.rfind("$") > max(before.rfind('"'), before.rfind("'"), before.rfind(")"))
    return "\\" not in before[-3:] and not expansion

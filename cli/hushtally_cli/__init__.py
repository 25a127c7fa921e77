"""The `hushtally` command. Each command parses, calls one library function and prints."""

__all__: list[str] = []

"""The rules that give one expression different meanings on different releases, and the dialects that they make up."""

"""The lexical grammar of C and C++, as regular expressions that accept any text in linear time."""

import re

# An unclosed block comment or raw string runs to the end of the text, and any other literal to the end of
# its line. Failing to match instead would rescan the rest from every opener.
# A backslash after a non-ASCII character does not continue a comment: it ends many Shift-JIS characters.
COMMENT = r"//(?:[^\\\n]++|(?<=[\0-\x7f])\\[ \t]*\n|\\)*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
RAW_STRING = r'(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\"]{0,16})\((?s:.*?)(?:\)(?P=delimiter)"|\Z)'
STRING = r'(?:u8|[uUL])?"(?:[^"\\\n]++|\\(?s:.))*+"?'
CHARACTER = r"(?:u8|[uUL])?'(?:[^'\\\n]++|\\(?s:.))*+'?"
NUMBER = r"\.?\d(?:[eEpP][+-]|[\w.]|'\w)*+"
WORD = r"[\w$]+"
PUNCTUATOR = r"->\*?|\+\+|--|<<=?|>>=?|<=>|[-+*/%&|^<>=!]=|&&|\|\||::|\.\.\.|##|\S"

TOKEN = re.compile(
    rf"(?P<comment>{COMMENT})|(?P<splice>\\[ \t]*\n)|(?P<newline>\n)"
    rf"|(?P<literal>{RAW_STRING}|{STRING}|{CHARACTER}|{NUMBER})|(?P<word>{WORD})|(?P<punctuator>{PUNCTUATOR})"
)

"""Calls, objects, dictionaries, strings and sorting, for CPython."""

import json
import re
import sys


class Point:
    def __init__(self, x: int, y: int) -> None:
        self.x, self.y = x, y

    def moved(self, step: int) -> "Point":
        return Point(self.x + step % 7 - 3, self.y + step % 5 - 2)


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def walk(steps: int) -> int:
    place = Point(0, 0)
    for step in range(steps):
        place = place.moved(step * step)
    return place.x + place.y


def rank_words(count: int) -> str:
    text = " ".join(f"word{i * i % 1009:x}" for i in range(count))
    seen: dict[str, int] = {}
    for word in re.findall(r"\w+", text.upper()):
        seen[word] = seen.get(word, 0) + 1
    return min(json.loads(json.dumps(seen)), key=lambda word: (-seen[word], word))  # type: ignore[no-any-return]


for _ in range(int(sys.argv[1])):
    print(fibonacci(24), walk(40000), rank_words(40000))

"""The results as Markdown tables."""

from collections import defaultdict
from dataclasses import dataclass

INTERFACES = ("Python", "command", "C++")
AS_COMMAND = " as a command"
"""The ending of the name of a peer that is a whole process."""
OTHER_AIMS = ("two workers", "--help")
USUAL, TENFOLD = ", usual", ", tenfold"


@dataclass
class Result:
    group: str
    runner: str
    seconds: float
    megabytes: float | None = None
    deafness: tuple[float, str] = (0, "")


@dataclass
class Entry:
    """A result that is judged by its quality too."""

    job: str
    runner: str
    seconds: float
    quality: str


def peer_table(entries):
    """A ratio is the peer's time over ours."""
    ours = {entry.job: entry for entry in entries if entry.runner == "Python"}
    rows = []
    for peer in entries:
        if peer is not (own := ours[peer.job]):
            times = [_duration(own.seconds), _duration(peer.seconds)]
            ratio = f"{float(f'{peer.seconds / own.seconds:.2g}'):g}"
            rows.append([peer.job, peer.runner, *times, ratio, own.quality, peer.quality])
    head = ["Job", "Peer", "Our time", "Its time", "Ratio", "Our quality", "Its quality"]
    return _table(head, rows)


def tables(results):
    races = defaultdict(dict)
    for result in results:
        races[result.group][result.runner] = result
    ours = [result for result in results if result.runner in INTERFACES]
    deafest = sorted(ours, key=lambda result: -result.deafness[0])[:8]
    waits = [[f"{r.group} ({r.runner})", _duration(r.deafness[0]), r.deafness[1]] for r in deafest]
    return "\n\n".join(
        [_speed(races), _growth(races), _table(["Slowest to hear Ctrl-C", "Wait", "In"], waits)]
    )


def _speed(races):
    rows, ratios = [], []
    for group, race in races.items():
        peers = {name: one for name, one in race.items() if name not in INTERFACES}
        cells = []
        for interface in INTERFACES:
            ours = race.get(interface)
            rivals = [
                one.seconds
                for name, one in peers.items()
                if name.endswith(AS_COMMAND) == (interface == "command")
            ]
            cells.append(_duration(ours.seconds) if ours else "")
            if ours and rivals:
                ratios.append((min(rivals) / ours.seconds, f"{group} ({interface})"))
                cells[-1] += f", {ratios[-1][0]:.1f}x"
        peak = f"{race['command'].megabytes:.0f}" if "command" in race else ""
        times = "; ".join(f"{name} {_duration(one.seconds)}" for name, one in peers.items())
        rows.append([group, *cells, peak, times])
    slow = "".join(
        f"\n{ratio:.1f}x {name}"
        for ratio, name in sorted(ratios)
        if ratio < 2 and not name.startswith(OTHER_AIMS)
    )
    table = _table(["Job", *INTERFACES, "Command's MB", "Peers"], rows)
    return f"{table}\n\nUnder twice the fastest peer:{slow or ' none'}"


def _growth(races):
    rows = []
    for job in (
        group.removesuffix(USUAL)
        for group in races
        if group.endswith(USUAL) and group.replace(USUAL, TENFOLD) in races
    ):
        rows.append([job])
        for interface in INTERFACES[:2]:
            usual, tenfold = (races.get(job + size, {}).get(interface) for size in (USUAL, TENFOLD))
            # Less than this is within what the allocator keeps or gives back.
            memory = usual and tenfold and tenfold.megabytes / max(usual.megabytes, 8)
            both = usual and tenfold
            rows[-1] += (
                [f"{tenfold.seconds / usual.seconds:.1f}", f"{memory:.1f}"] if both else ["", ""]
            )
    return _table(
        ["At ten times the input", "Python: time", "memory", "Command: time", "memory"], rows
    )


def _table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _duration(seconds):
    unit, scale = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 9.995e-4 else ("us", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}"

"""``steptrace rebuild``"""

from steptrace_app.cli.options import Db, Url, open_service


def rebuild(db: Db = None, url: Url = None) -> None:
    """Derive all tasks, prices and findings again from the stored events."""
    from steptrace_analysis.formats import count
    from steptrace_app.terminal.console import say

    with open_service(db, url) as service:
        service.rebuild()
        status = service.status()
    say(f"Rebuilt {count(status['tasks'], 'task')} from {count(status['records'], 'record')}.")
    for problem in status["set_aside"]:
        say(f"Set aside in {problem['source']}: {problem['reason']}", "yellow", stderr=True)

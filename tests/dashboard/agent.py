import time

import steptrace


@steptrace.tool
def greet(name):
    return f"Hello, {name}"


def hello(name):
    with steptrace.task("greeting", input=name):
        greet(name)


def slow(name, seconds=6):
    with steptrace.task("greeting", input=name):
        greet(name)
        time.sleep(seconds)


def stuck(name):
    slow(name, 600)

import steptrace


@steptrace.tool
def greet(name):
    return f"Hello, {name}"


def hello(name):
    with steptrace.task("hello", input=name):
        greet(name)

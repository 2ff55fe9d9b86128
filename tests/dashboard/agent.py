import steptrace


@steptrace.tool
def greet(name):
    return f"Hello, {name}"


def hello(name):
    with steptrace.task("greeting", input=name):
        greet(name)

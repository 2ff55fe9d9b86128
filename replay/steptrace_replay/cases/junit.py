"""A report as JUnit XML, one test for each case."""

import re
from xml.etree import ElementTree

from steptrace_replay.cases.report import Report, explain

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(report: Report) -> bytes:
    """With a baseline, a case that failed there too is skipped, as it does not fail the run."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_clean(report["agent"]))
    comparison = report["baseline"]
    for case in report["cases"]:
        seconds = sum(trial["seconds"] for trial in case["trials"])
        test = ElementTree.SubElement(suite, "testcase", classname="steptrace.cases")
        test.attrib |= {"name": _clean(case["case_id"]), "file": _clean(case["file"])}
        test.attrib |= {"line": str(case["line"]), "time": f"{seconds:.3f}"}
        if case["status"] == "passed":
            continue
        tag = "error" if case["status"] == "error" else "failure"
        message = f"{case['passed_trials']} of {len(case['trials'])} trials passed"
        if tag == "failure" and comparison and case["case_id"] not in comparison["regressions"]:
            tag, message = "skipped", f"{message}, no fewer than in the baseline"
        ElementTree.SubElement(test, tag, message=message).text = _clean(explain(case))
    suite.set("tests", str(len(suite)))
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return xml


def _clean(text: str) -> str:
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)

from steptrace_analysis.settings.schema import Settings
from steptrace_collector.assembly.assemble import assemble
from steptrace_collector.otlp.decode import decode_protobuf
from tests.collector.otlp.corpus import CORPUS


def test_an_enclosing_span_makes_the_anthropic_sdks_own_spans_count_once():
    body = (CORPUS / "enclosed-anthropic.pb").read_bytes()
    (task,) = assemble(decode_protobuf("traces", body).records, Settings())
    assert sum(step.get("name") == "anthropic.messages.create" for step in task["steps"]) == 2
    assert (task["model_calls"], task["input_tokens"], task["output_tokens"]) == (2, 300, 20)

"""The shape of the source tree."""

from collections import Counter
from graphlib import TopologicalSorter

import grimp

from steptrace_collector.pipeline.rebuilding import deriving_sources
from tests.support import ROOT

PACKAGES = [path.name for path in ROOT.glob("[!.]*/steptrace*") if (path / "__init__.py").exists()]


def test_no_folder_has_over_20_modules():
    sizes = Counter(path.parent for path in ROOT.glob("[!.]*/steptrace*/**/*.py"))
    assert len(sizes) > 40 and max(sizes.values()) <= 20


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 300


def test_the_rebuild_digest_covers_the_code_that_derives_and_no_importer():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    used = graph.find_upstream_modules("steptrace_collector.pipeline.deriving")
    covered = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts[1:]).removesuffix(".__init__")
        for path in deriving_sources()
    }
    # The SDK's root names all of the SDK, but loads none of it.
    lazy = graph.find_upstream_modules("steptrace") - {"steptrace.hashing", "steptrace.prices"}
    assert used - lazy <= covered and "steptrace.event.facts" in covered
    assert not [name for name in covered if ".importers" in name or ".exporting" in name]

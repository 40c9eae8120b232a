# `python run.py docs` builds the manual into site/. manual/hooks.py adds the pages and the reference.
site_name: cerlab
docs_dir: manual/static
hooks: [manual/hooks.py]
watch: [README.md, docs]
use_directory_urls: false  # So that the pages open from disk, with no server.

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # It would come from another host. Pygments colors the code while the site is built.
  navigation_depth: 2
  search_index_only: true  # search.js does the searching.
extra_css: [code.css, manual.css]
extra_javascript: [search.js]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [manual/keywords.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              # Docstrings describe related parameters together, as in "low, high: ...", which these would report.
              # tests/test_docstrings.py checks that none is left out.
              warn_unknown_params: false
              warn_missing_types: false

nav:
  - Start here: README.md
  - First steps:
      - docs/reading.md
      - docs/short-form.md
      - docs/cookbook.md
      - datasets/README.md
  - Looking at results:
      - docs/workbench.md
      - docs/panes.md
      - docs/keeping.md
      - docs/views.md
      - docs/maps.md
      - docs/scoring.md
  - Vehicles:
      - docs/fleet.md
      - docs/motion.md
      - docs/zones.md
      - docs/roads.md
      - docs/weather.md
      - docs/safety.md
      - docs/encounters.md
  - Plants, homes and media:
      - docs/plants.md
      - docs/ontology.md
      - docs/ranking.md
      - docs/tracks.md
  - Rules in full:
      - docs/rules.md
      - docs/windows.md
      - docs/rtec.md
  - Live and large data:
      - docs/online.md
      - docs/feeds.md
      - docs/following.md
      - docs/scale.md
  - The project:
      - docs/benchmarks.md
      - docs/engine.md
      - CHANGELOG.md
# The page of data sets links to these.
not_in_nav: datasets/*/README.md

site_name: fewpix
site_description: Find the few pixels, on the few frames, that make a trained Atari policy fail
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the web, and the site should open offline
  navigation_depth: 2
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/navigation.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

# Pages that are not listed follow in alphabetical order.
nav:
  - index.md
  - Guide:
      - guide/tutorial.md
      - guide/auditing-an-agent.md
      - guide/hardening-an-agent.md
      - guide/comparing-optimizers.md
      - guide/studying-initialization.md
      - guide/writing-an-objective.md
      - guide/attacking-games.md
  - Reference:
      - reference/command-line.md
      - reference/library.md
      - reference/policies.md
      - reference/preprocessing.md
  - Results:
      - results/setup.md
      - results/robustness.md

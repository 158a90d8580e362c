"""Usage: expand_template.py TEMPLATE PARAMETERS_JSON

Prints the template as JSON with its Fn::ForEach unrolled by cfn-lint, because moto runs no transforms.
"""

import json
import sys

from cfnlint.decode import cfn_yaml
from cfnlint.template import Template
from cfnlint.template.transforms._language_extensions import language_extension

path, parameters = sys.argv[1:]
template = cfn_yaml.load(path)
for name, value in json.loads(parameters).items():
    template["Parameters"][name]["Default"] = value
errors, expanded = language_extension(Template(path, template))
if errors:
    sys.exit(str(errors))
del expanded["Transform"]
json.dump(expanded, sys.stdout)

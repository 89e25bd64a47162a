- &changes
  id: vulnscan
  name: vulnscan
  description: Points out changed C and C++ functions that deserve a security review.
  entry: vulnscan hook
  language: python
  types: [file]
  files: '(?i)\.((c|h|cc|cpp|cxx|c\+\+|cp|hh|hpp|hxx|h\+\+|inl|ipp|tpp|tcc|txx|ixx|cppm|ccm|cxxm|c\+\+m|ino|cu|cuh|hip)(\.in)?|inc|def|m|mm|y|yy|l|ll)$'
  stages: [pre-commit, pre-push, manual]
  require_serial: true # one copy of the model
  verbose: true # or advisory findings would never be shown
  minimum_pre_commit_version: 3.2.0
- <<: *changes
  id: vulnscan-files
  name: vulnscan (whole files)
  description: Scans every function in the changed files.
  entry: vulnscan hook --whole-files
- <<: *changes
  id: vulnscan-system
  description: The same as vulnscan, with the vulnscan that is already on PATH.
  language: system

; Added to ecmascript.scm.

(field_definition property: (_) @name value: (_)? @body) @field
(formal_parameters
  [(identifier) @parameter
   (assignment_pattern left: (identifier) @parameter)
   (object_pattern (shorthand_property_identifier_pattern) @parameter)
   (object_pattern (object_assignment_pattern left: (_) @parameter))
   (assignment_pattern left: (object_pattern (shorthand_property_identifier_pattern) @parameter))
   (assignment_pattern left: (object_pattern (object_assignment_pattern left: (_) @parameter)))])

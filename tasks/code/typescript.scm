; Added to ecmascript.scm.

(abstract_class_declaration name: (_) @name body: (_) @body) @type
(interface_declaration name: (_) @name body: (_) @body) @type
(enum_declaration name: (_) @name body: (_) @body) @type
(type_alias_declaration name: (_) @name value: (_) @body) @type
(function_signature name: (_) @name) @function
(method_signature name: (_) @name) @function
(abstract_method_signature name: (_) @name) @function
(public_field_definition name: (_) @name value: (_)? @body) @field
(interface_body (property_signature name: (_) @name) @field)
(type_alias_declaration value: (object_type (property_signature name: (_) @name) @field))
(enum_body [(property_identifier) @name @field (enum_assignment name: (_) @name @field)])

(formal_parameters
  (_ pattern:
    [(identifier) @parameter
     (object_pattern (shorthand_property_identifier_pattern) @parameter)
     (object_pattern (object_assignment_pattern left: (_) @parameter))]))

(type_identifier) @word

[(type_annotation) (interface_declaration) (type_alias_declaration)] @inert

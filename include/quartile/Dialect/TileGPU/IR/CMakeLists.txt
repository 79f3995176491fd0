quartile_tablegen(TileGPUBase.td
  Dialect.h.inc "-gen-dialect-decls -dialect=tilegpu"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=tilegpu"
  Enums.h.inc "-gen-enum-decls"
  Enums.cpp.inc "-gen-enum-defs"
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=tilegpu"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=tilegpu"
  Types.h.inc "-gen-typedef-decls -typedefs-dialect=tilegpu"
  Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=tilegpu"
  Interfaces.h.inc "-gen-op-interface-decls"
  Interfaces.cpp.inc "-gen-op-interface-defs")
quartile_tablegen(TileGPUOps.td
  Ops.h.inc "-gen-op-decls"
  Ops.cpp.inc "-gen-op-defs")

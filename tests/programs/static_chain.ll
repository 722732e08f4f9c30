; C has no way to pass a static chain in r10.
target triple = "x86_64-pc-linux-gnu"

define i64 @inner(ptr nest %chain, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f) noinline uwtable {
  %outer = load volatile i64, ptr %chain
  %ab = add i64 %a, %b
  %cd = add i64 %c, %d
  %ef = add i64 %e, %f
  %abcd = add i64 %ab, %cd
  %all = add i64 %abcd, %ef
  %sum = add i64 %all, %outer
  ret i64 %sum
}

define i32 @main() uwtable {
  %frame = alloca i64
  store i64 21, ptr %frame
  %sum = call i64 @inner(ptr nest %frame, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6)
  %status = trunc i64 %sum to i32
  ret i32 %status
}

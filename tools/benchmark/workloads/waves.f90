! Array intrinsics, libm and formatted output.
program waves
  implicit none
  real(8) :: a(20, 20)
  integer :: i

  a = reshape([(sin(dble(i)), i = 1, size(a))], shape(a))
  print '(3f12.4)', sum(exp(a)), maxval(cshift(a, 3) - a), norm2(a)
end program

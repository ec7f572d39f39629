! Fortran's kinds of array. See shapes.c for the `accesses` lines.
module particles
  implicit none
  type particle
    real(8) :: position(3), mass
    integer :: cell
  end type
  type(particle), allocatable :: cloud(:)
  real(4) :: density(1000)
contains
  ! accesses: particle.mass integer(kind=4)?
  real(8) function total_mass(some, count)
    integer, intent(in) :: count
    type(particle), intent(in) :: some(count)
    total_mass = sum(some%mass)
  end function

  ! accesses: particle.cell real(kind=4) particle(:)? integer(kind=4)?
  real(4) function density_at(i)
    integer, intent(in) :: i
    density_at = density(cloud(i)%cell)
  end function

  ! accesses: real(kind=8) real(kind=8)(:)? integer(kind=4)?
  real(8) function corner(grid, i)
    real(8), intent(in) :: grid(:, :)
    integer, intent(in) :: i
    corner = grid(i, i + 2)
  end function
end module

program main
end program

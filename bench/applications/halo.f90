! halo EDGE STEPS
! Heat spreads over a torus, of which each image holds a square tile. After each step the images put their edges into
! their neighbours' halos. The start is an eigenvector of the step, so the exact answer is known.
program halo
    use iso_fortran_env, only: int64, real64
    implicit none

    real(real64), parameter :: pi = acos(-1.0_real64), largest_error = 1e-9_real64
    ! Low, so that the wave outlasts a long run, and high enough for a halo that is one step old to exceed that error.
    real(real64), parameter :: diffusion = 0.01_real64
    ! Two copies take turns, so that one synchronisation a step is enough.
    real(real64), allocatable :: u(:, :, :)[:, :], wave(:, :)
    real(real64) :: angles(2), decay, error
    integer, allocatable :: neighbours(:)
    integer :: n, steps, tiles(2), here(2), before(2), after(2), step, now, i, j
    integer(int64) :: started, ended, ticks_per_second

    n = argument(1)
    steps = argument(2)
    tiles = squarest(num_images())
    allocate (u(0:n + 1, 0:n + 1, 0:1)[tiles(1), *], wave(n, n))
    here = this_image(u)
    before = modulo(here - 2, tiles) + 1
    after = modulo(here, tiles) + 1
    neighbours = others_among([image_index(u, [before(1), here(2)]), image_index(u, [after(1), here(2)]), &
                               image_index(u, [here(1), before(2)]), image_index(u, [here(1), after(2)])])

    angles = 2*pi/(n*tiles)
    do concurrent(i=1:n, j=1:n)
        ! The phases keep the wave's nodes and mirror lines off the tiles' edges, where they would hide a wrong halo.
        wave(i, j) = sin(angles(1)*((here(1) - 1)*n + i) + 1)*sin(angles(2)*((here(2) - 1)*n + j) + 2)
    end do
    u = 0
    u(1:n, 1:n, 0) = wave
    sync all
    ! The first exchange makes the connections, and is not timed.
    call exchange(0)

    call system_clock(started, ticks_per_second)
    do step = 1, steps
        now = mod(step, 2)
        call diffuse(u(:, :, 1 - now), u(:, :, now))
        call exchange(now)
    end do
    call system_clock(ended)

    decay = (1 - 4*diffusion*sum(sin(angles/2)**2))**steps
    ! A sum keeps a NaN, which a maximum may drop.
    error = sum((u(1:n, 1:n, mod(steps, 2))/decay - wave)**2)
    call co_sum(error)
    error = sqrt(error/num_images())/n
    if (this_image() == 1) then
        print '(a, es12.5)', 'seconds', real(ended - started, real64)/ticks_per_second
        print '(a, es12.5)', 'error', error
    end if
    if (.not. error < largest_error) error stop 'the answer is wrong'

contains

    subroutine diffuse(old, new)
        real(real64), intent(in) :: old(0:n + 1, 0:n + 1)
        real(real64), intent(inout) :: new(0:n + 1, 0:n + 1)

        new(1:n, 1:n) = (1 - 4*diffusion)*old(1:n, 1:n) &
                        + diffusion*(old(0:n - 1, 1:n) + old(2:n + 1, 1:n) + old(1:n, 0:n - 1) + old(1:n, 2:n + 1))
    end subroutine

    subroutine exchange(copy)
        integer, intent(in) :: copy

        if (tiles(1) == 1) then
            u(0, 1:n, copy) = u(n, 1:n, copy)
            u(n + 1, 1:n, copy) = u(1, 1:n, copy)
        else
            u(0, 1:n, copy)[after(1), here(2)] = u(n, 1:n, copy)
            u(n + 1, 1:n, copy)[before(1), here(2)] = u(1, 1:n, copy)
        end if
        u(1:n, 0, copy)[here(1), after(2)] = u(1:n, n, copy)
        u(1:n, n + 1, copy)[here(1), before(2)] = u(1:n, 1, copy)
        sync images(neighbours)
    end subroutine

    ! The shorter side comes first, since the edges that cross it are strided.
    function squarest(count) result(sides)
        integer, intent(in) :: count
        integer :: sides(2), side

        do side = 1, count
            if (side**2 <= count .and. mod(count, side) == 0) sides = [side, count/side]
        end do
    end function

    ! `sync images` forbids naming an image twice.
    function others_among(images) result(others)
        integer, intent(in) :: images(:)
        integer, allocatable :: others(:)
        integer :: k

        others = pack(images, [(images(k) /= this_image() .and. all(images(:k - 1) /= images(k)), k=1, size(images))])
    end function

    integer function argument(position)
        integer, intent(in) :: position
        character(20) :: text
        integer :: status

        call get_command_argument(position, text)
        read (text, *, iostat=status) argument
        if (status /= 0) error stop 'usage: halo EDGE STEPS'
    end function

end program
